// Reads the curves of any metric, and makes the figures of many trials and of a few.

import { useMemo } from "preact/hooks";
import { param } from "../address.ts";
import { usePoll } from "../api.ts";
import { type Axis, clamp, metricAxis, padded, spanning, widened } from "../charts/axes.ts";
import { type Figure, type Item, type Layer, mark, opacity, seriesColour, xsOf, ysOf } from "../charts/figure.ts";
import type { Line, Objective, Trial, TrialLines } from "../types.ts";
import { byState, numbersOf, stepAxis } from "./figures.ts";
import { epochOf, lineage, type Reader, type Study, trialsOf } from "./model.ts";

const MOST_IN_A_REQUEST = 600;

export interface Settings {
  metric: string;
  byTime: boolean;
  /** From 0 to 0.99: the weight of the past in an exponential moving average. */
  smoothing: number;
  log: boolean | undefined;
  all: boolean;
}

/** The first metric is the objective, unless that is reported only once and another has a curve. */
export function useSettings({ varying }: Study, objective: Objective): Settings {
  const usual = varying.includes(objective.metric) ? objective.metric : (varying[0] ?? objective.metric);
  const [metric, x, smooth, log, all] = ["metric", "x", "smooth", "log", "outliers"].map(param);
  return useMemo(
    () => ({
      metric: metric || usual,
      byTime: x === "time",
      smoothing: clamp(Number(smooth) || 0, 0, 0.99),
      log: log ? log === "1" : undefined,
      all: Boolean(all),
    }),
    [usual, metric, x, smooth, log, all],
  );
}

export interface Loaded {
  metric: string;
  points: number;
  metrics: string[];
  /** A report may have had no room for some of the lines. */
  isPartial: boolean;
  /** By number. Each has the trial as it was when its lines were asked for. */
  lines: Map<number, TrialLines & { trial: Trial }>;
}

/** Asks only for the trials that are new to it, or that have changed. */
export function useCurves(study: Study, reader: Reader, metric: string, trials: Trial[]) {
  const points = trials.length <= 20 ? 1000 : trials.length <= 100 ? 300 : 100;
  const version = `${study.cursor} ${metric} ${numbersOf(trials)}`;
  async function read(last: Loaded | undefined): Promise<Loaded> {
    const known = last?.metric === metric && last.points >= points ? last : undefined;
    const stale = trials.filter((trial) => known?.lines.get(trial.number)?.trial !== trial);
    if (known && !stale.length) return known;
    const lines = new Map(known && known.lines.size < 10 * MOST_IN_A_REQUEST ? known.lines : []);
    const wanted = (lines.size ? stale : trials).slice(0, MOST_IN_A_REQUEST);
    const { metrics, curves } = await reader.curves(metric, numbersOf(wanted), points);
    for (const trial of wanted) lines.set(trial.number, { line: [], ...curves[trial.number], trial });
    const isPartial = Boolean(known?.isPartial) || wanted.some(({ number }) => !curves[number]);
    return { metric, points, metrics, isPartial, lines };
  }
  return usePoll(epochOf(study), 0, read, version);
}

interface Curve extends Item {
  steps: number[];
}

function curveOf(id: number | undefined, line: Line, { byTime, smoothing }: Settings): Curve {
  let [sum, weight] = [0, 0];
  const ys = line.map(([, , value]) => {
    if (value === null) return Number.NaN;
    [sum, weight] = [smoothing * sum + value, smoothing * weight + 1];
    return sum / weight;
  });
  return { id, xs: line.map((row) => row[byTime ? 1 : 0]), ys, steps: line.map(([step]) => step) };
}

function axes(
  study: Study,
  curves: Item[],
  kept: number[],
  { metric, byTime, log, all }: Settings,
): { x: Axis; y: Axis } {
  const direction = study.objectives.find((each) => each.metric === metric)?.direction;
  const xs = xsOf(curves);
  const x = byTime
    ? { low: 0, high: spanning(xs).high * 1.02 || 1, time: true, title: "time trained" }
    : stepAxis(study, xs);
  return { x, y: padded(widened(metricAxis(metric, direction, ysOf(curves), { log, all, keep: 0.6 }), kept)) };
}

/** A log axis has no place for zero or less. */
function drawable({ y, layers, ...rest }: Figure): Figure {
  const positive = (item: Item) => ({ ...item, ys: item.ys.map((value) => (value > 0 ? value : Number.NaN)) });
  return {
    ...rest,
    y,
    layers: y.log ? layers.map((layer) => ({ ...layer, items: layer.items.map(positive) })) : layers,
  };
}

const lastValues = (items: Item[]) => items.flatMap((item) => item.ys.slice(-1));

/** The trials of the front, and their ancestors. */
export const winners = (study: Study, trials: Trial[]): Trial[][] =>
  trials.filter((trial) => study.best.has(trial.number)).map((trial) => lineage(study, trial));

export function manyCurves(
  study: Study,
  trials: Trial[],
  chosen: string[],
  loaded: Loaded,
  settings: Settings,
): Figure {
  const curve = ({ number }: Trial, until = Infinity) =>
    curveOf(number, loaded.lines.get(number)?.line.filter(([step]) => step <= until) ?? [], settings);
  const curves = trials.map((trial) => curve(trial)).filter(({ xs }) => xs.length);
  const winning = winners(study, trials).flatMap((all) =>
    all.map((each, index) => curve(each, all[index + 1]?.forkStep)),
  );
  const picked = trialsOf(study, chosen).map((trial, index): Layer => {
    return {
      shape: "line",
      colour: seriesColour(index),
      size: 2.2,
      label: `Trial ${trial.number}`,
      items: [curve(trial)],
    };
  });
  const marks = (stepsOf: (trial: Trial, last: number) => (number | undefined)[]) =>
    curves.flatMap(({ id = -1, xs, ys, steps }) =>
      trialsOf(study, [id])
        .flatMap((trial) => stepsOf(trial, steps.at(-1) ?? 0))
        .map((step) => steps.indexOf(step ?? -1))
        .flatMap((place) => (place < 0 ? [] : mark(id, xs[place] ?? 0, ys[place] ?? 0))),
    );
  const ends = (state: string) => marks((trial, last) => (trial.state === state ? [last] : []));
  // The other lines fade behind the selected ones.
  const alpha = opacity(curves.length) * (picked.length ? 0.4 : 1);
  const look = { size: curves.length > 150 ? 2.8 : 3.6, alpha: Math.min(alpha + 0.3, 1) };
  const pickedCurves = picked.flatMap((layer) => layer.items);
  return drawable({
    note:
      study.seeds > 1 ? `Each line is the ${study.seedAggregate} of ${study.seeds} seeds.` : "Each line is a trial.",
    ...axes(study, [...curves, ...pickedCurves], lastValues([...winning.slice(-1), ...pickedCurves]), settings),
    order: curves.flatMap(({ id }) => id ?? []),
    layers: [
      ...byState(study, curves, { shape: "line", alpha }).map((layer) => ({ ...layer, label: undefined })),
      { ...look, shape: "square", colour: "Paused", label: "Paused", items: marks((trial) => trial.pauses ?? []) },
      { ...look, shape: "cross", colour: "muted", label: "Pruned", items: ends("Pruned") },
      { ...look, shape: "cross", colour: "Failed", label: "Failed", items: ends("Failed") },
      { ...look, shape: "dot", colour: "Completed", label: "Completed", size: 2.2, items: ends("Completed") },
      { ...look, shape: "dot", colour: "Running", label: "Running", items: ends("Running") },
      { ...look, shape: "diamond", colour: "ink", label: "Forked", items: marks((trial) => [trial.forkStep]) },
      { shape: "line", colour: "best", size: study.front.length > 1 ? 1.2 : 2.5, label: "Best", items: winning },
      ...picked.toReversed(),
    ],
  });
}

/** The lowest and the highest seed, at each step of the trial's own curve. */
function spread(own: Curve, seeds: Curve[]): Item[] {
  const byStep = seeds.map(({ steps, ys }) => new Map(steps.map((step, index) => [step, ys[index] ?? Number.NaN])));
  const columns = own.steps.map((step) => byStep.map((seed) => seed.get(step) ?? Number.NaN));
  return seeds.length
    ? [Math.min, Math.max].map((pick) => ({ xs: own.xs, ys: columns.map((each) => pick(...each)) }))
    : [];
}

/** Each trial in a colour of its own. Behind it are its seeds and their range, or else its line before smoothing. */
export function fewCurves(study: Study, trials: Trial[], loaded: Loaded, settings: Settings): Figure {
  const isAlone = trials.length === 1;
  // The first trial is drawn last, and so comes first in the legend.
  const layers = [...trials.entries()].reverse().flatMap(([index, { number }]): Layer[] => {
    const { line = [], seeds = [] } = loaded.lines.get(number) ?? {};
    const colour = isAlone && study.best.has(number) ? "best" : seriesColour(index);
    const [own, seedCurves] = [
      curveOf(number, line, settings),
      seeds.map((each) => curveOf(undefined, each, settings)),
    ];
    const raw = settings.smoothing && !seeds.length ? [curveOf(undefined, line, { ...settings, smoothing: 0 })] : [];
    return [
      {
        shape: "band",
        colour,
        alpha: 0.13,
        label: isAlone ? "Range of the seeds" : undefined,
        items: spread(own, seedCurves),
      },
      { shape: "line", colour, alpha: 0.4, size: 1, label: isAlone ? "Each seed" : undefined, items: seedCurves },
      { shape: "line", colour, alpha: 0.22, size: 1, items: raw },
      { shape: "line", colour, size: 2.2, label: `Trial ${number}`, items: [own] },
    ];
  });
  const curves = layers.flatMap((layer) => layer.items);
  return drawable({
    note: study.seeds > 1 ? `A thick line is the ${study.seedAggregate} of its trial's seeds.` : "",
    ...axes(study, curves, lastValues(curves), { ...settings, all: settings.all || isAlone }),
    order: numbersOf(trials),
    layers: [...layers.filter(({ shape }) => shape === "band"), ...layers.filter(({ shape }) => shape !== "band")],
  });
}
