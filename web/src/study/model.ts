// A study as the page holds it, and how an update is applied to it.

import { asScalar, own } from "../format.ts";
import type { Curves, Objective, StudyFields, StudyUpdate, Trial, TrialDetails } from "../types.ts";

export const STATES = ["Completed", "Running", "Paused", "Pruned", "Failed", "Pending"];
// More lines than this are unreadable, and slow to draw.
const MOST_LINES = 300;

/** An update replaces only the trials that changed, and makes a new Study only if anything did. */
export interface Study extends StudyFields {
  /** By number. */
  trials: Trial[];
  /** The front, then the other ranked trials, then the rest. */
  ordered: Trial[];
  /** By the trial's number, from 1. */
  ranks: Map<number, number>;
  best: Set<number>;
}

/** Reads what is not in a Study: from the server, or from the report itself. */
export interface Reader {
  curves(metric: string, trials: number[], points: number): Promise<Curves>;
  details(trial: number): Promise<TrialDetails>;
  /** The study's path on the server. A report has none. */
  path?: string;
}

export function updated(last: Study | undefined, update: StudyUpdate): Study {
  const { isWhole, clock: _, trials: changed, ...fields } = update;
  const base = isWhole ? undefined : last;
  if (base && base.cursor === fields.cursor && base.phase === fields.phase && base.message === fields.message)
    return base;
  const study = { ...base, ...fields } as Study;
  if (base && !changed.length && !fields.front) return study;
  const trials = [...(base?.trials ?? [])];
  for (const trial of changed) trials[trial.number] = trial;
  const ranked = trials.filter((trial) => trial.rankKey).sort(byRankKey);
  const ranks = new Map(ranked.map((trial, index) => [trial.number, index + 1]));
  const ordered = [...new Set([...study.front.flatMap((number) => trials[number] ?? []), ...ranked, ...trials])];
  return { ...study, trials, ordered, ranks, best: new Set(study.front) };
}

function byRankKey({ rankKey: one = [] }: Trial, { rankKey: other = [] }: Trial): number {
  const place = one.findIndex((value, index) => value !== other[index]);
  return (one[place] ?? 0) - (other[place] ?? 0);
}

/** It changes when another study takes this one's name. */
export const epochOf = (study: Study): string => study.cursor.split(".")[0] ?? "";
export const paramOf = (trial: Pick<Trial, "params">, name: string) => asScalar(own(trial.params, name));
export const parentOf = (study: Study, trial: Trial) =>
  trial.parent === null ? undefined : study.trials[trial.parent];
export const trialsOf = (study: Study, numbers: (number | string)[]): Trial[] =>
  numbers.flatMap((number) => study.trials[Number(number)] ?? []);

/** The trial's score, if it has one that counts. */
export function scoreOf(trial: Trial, { metric }: Pick<Objective, "metric">): number | undefined {
  return trial.state === "Failed" ? undefined : (own(trial.values, metric) ?? undefined);
}

/** At most MOST_LINES of the trials, which come best first: the very best, and the same spread of others each time. */
export function sampled(trials: Trial[]): Trial[] {
  if (trials.length <= MOST_LINES) return trials;
  const top = MOST_LINES / 3;
  const luck = ({ number }: Trial) => Math.imul(number + 1, 0x9e3779b1) >>> 0;
  const limit = Uint32Array.from(trials.slice(top), luck).sort()[MOST_LINES - top] ?? 0;
  return trials.filter((trial, index) => index < top || luck(trial) < limit);
}

export function sampleNote(trials: Trial[]): string {
  return trials.length > MOST_LINES
    ? ` Drawn: ${MOST_LINES} of ${trials.length.toLocaleString("en")} trials, with the best.`
    : "";
}

/** From the trial's first ancestor to the trial. */
export function lineage(study: Study, trial: Trial): Trial[] {
  const ancestors = [];
  for (let each: Trial | undefined = trial; each; each = parentOf(study, each)) ancestors.push(each);
  return ancestors.reverse();
}

export function stateCounts({ trials }: Study): [string, number][] {
  const groups = Map.groupBy(trials, (trial) => trial.state);
  return STATES.filter((state) => groups.has(state)).map((state) => [state, groups.get(state)?.length ?? 0]);
}
