// The JSON that the server sends. A study's part is built in operator/tunefork/web/rows.py and feed.py.

export type Scalar = string | number | boolean;
/** Null is a value that was not finite. */
export type Values = Record<string, number | null>;

export interface Objective {
  metric: string;
  direction: "minimize" | "maximize";
  target?: number | null;
}

export type Parameter =
  { name: string; choices: unknown[] } | { name: string; low: number; high: number; log: boolean; whole: boolean };

export interface Trial {
  number: number;
  state: string;
  params: Record<string, unknown>;
  values: Values;
  step: number;
  seconds: number;
  note: string;
  gpuSecondsAtEnd: number;
  parent: number | null;
  forkStep?: number;
  scoreStep?: number;
  feasible?: false;
  pauses?: number[];
  /** Lower is better. A trial that cannot be the best has none. */
  rankKey?: number[];
}

export interface Decision {
  at: number;
  kind: string;
  text: string;
}

export interface TrialDetails {
  checkpoint: string | null;
  dir?: string;
  seeds?: { seed: number; values: Values; checkpoint: string | null }[];
  attributes?: Record<string, unknown>;
  links: Record<string, string>;
  /** Null while the server is still reading the study's log. */
  decisions: Decision[] | null;
  /** Only a report has these: the end of the trial's output, or why it is missing. */
  output?: string;
  omitted?: string;
}

/** What grows with time alone. */
export interface Clock {
  progress: string;
  shareSpent: number;
  gpuSeconds: number;
  duration: number;
  sinceFirstLaunch: number;
  liveSeconds: Record<number, number>;
}

export interface StudyFields {
  name: string;
  phase: string;
  message: string;
  cursor: string;
  warnings: string[];
  updated: number;
  steps: number;
  unit: string;
  sampler: string;
  scheduler: string;
  parallelism: number;
  seeds: number;
  seedAggregate: string;
  isSuspended: boolean;
  objectives: [Objective, ...Objective[]];
  constrained: string[];
  /** The metrics that a trial has reported at more than one step. */
  varying: string[];
  parameters: Parameter[];
  columns: string[];
  front: number[];
  /** For each objective, the trials that were the best so far. */
  records: number[][];
  schedule: { trial: number; from: number; to: number }[];
}

/** Unless it `isWhole`, it has only the fields and trials that changed. */
export interface StudyUpdate extends Partial<StudyFields> {
  isWhole: boolean;
  clock: Clock;
  trials: Trial[];
}

export interface Run {
  trial: number;
  lane: number;
  launched: number;
  started: number;
  ended: number;
  outcome: string;
  isLive?: true;
}

export interface Analysis {
  cursor: string;
  isWhole: boolean;
  runs: Record<number, Run>;
  workerTime: {
    seconds: number;
    parts: { part: string; label: string; seconds: number; share: number }[];
    advice: { part: string; text: string }[];
    notes: string[];
  };
  importance: { metric: string; explained: number; shares: Record<string, number> }[];
}

export type Line = [step: number, seconds: number, value: number | null][];

export interface TrialLines {
  line: Line;
  seeds?: Line[];
}

export interface Curves {
  metrics: string[];
  curves: Record<number, TrialLines>;
}

export interface BestSoFar {
  gpuSeconds: number;
  trials: number;
  objectives: (Objective & { records: [gpuSeconds: number, value: number][] })[];
}

export interface Report extends StudyUpdate, Analysis {
  cursor: string;
  trials: (Trial & TrialDetails)[];
  curves: { metric: string; trials: Record<number, TrialLines> }[];
}

export interface User {
  user: string | null;
  groups: string[];
  signIn: "none" | "token" | "proxy";
  signOutUrl: string | null;
}

export interface StudyRow {
  id: string;
  namespace: string;
  name: string;
  uid: string;
  phase: string;
  message: string;
  progress: string;
  bestValue: number | null;
  metric: string;
  direction: string;
  gpuHours: number;
  trials: number;
  created: number;
  labels: Record<string, string>;
}

export interface StudyListUpdate {
  cursor: string;
  reset: boolean;
  studies: StudyRow[];
  removed: string[];
  problems: string[];
  where: string;
}

export interface DeletedStudy {
  namespace: string;
  name: string;
  uid: string;
  deletedAt: string;
  keptUntil: string | null;
  restore: string;
}

/** Why a study's log cannot be shown, and what its status says. */
export interface Limited {
  reason: "Forbidden" | "Unavailable" | "TooLarge";
  message: string;
  status?: {
    leaderboard?: Pick<Trial, "number" | "state" | "params" | "values" | "step">[] | null;
    trials?: Record<string, number> | null;
  };
}

export interface StudyAnswer {
  uid: string;
  row: StudyRow;
  data: StudyUpdate | null;
  limited: Limited | null;
}

export interface Rights {
  act: boolean;
  why: string;
  budget: Record<string, number | string>;
}

export interface OutputPiece {
  runs: { seed: number; fromStep: number | null; live: boolean }[];
  run: number;
  ranks: number;
  start: number;
  end: number;
  size: number;
  text: string;
}
