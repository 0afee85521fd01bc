// The figures of scores, forks and runs. Each is undefined where the study has nothing to show.

import { type Axis, clamp, metricAxis, padded, spanning, widened } from "../charts/axes.ts";
import { type Figure, type Item, type Layer, mark, opacity, stairs, xsOf, ysOf } from "../charts/figure.ts";
import type { Objective, Run, Trial } from "../types.ts";
import { type Study, scoreOf, trialsOf } from "./model.ts";

// The states that matter most are drawn last.
const DRAWING_ORDER = ["Pending", "Pruned", "Paused", "Interrupted", "Failed", "Completed", "Running"];

export const stepAxis = (study: Study, steps: number[]): Axis =>
  padded({ ...spanning(steps), whole: true, title: study.unit }, 0.02);
export const numbersOf = (trials: Trial[]): number[] => trials.map((trial) => trial.number);
const trialOf = (study: Study, { id = -1 }: Item) => study.trials[id];

/** A layer for each state that the items' trials are in. */
export function byState<T extends Item>(
  study: Study,
  items: T[],
  layer: Omit<Layer, "colour" | "items">,
  stateOf = (item: T) => trialOf(study, item)?.state,
): Layer[] {
  const groups = Map.groupBy(items, stateOf);
  return DRAWING_ORDER.map((state) => ({ ...layer, colour: state, label: state, items: groups.get(state) ?? [] }));
}

/** Trials that are off the scale are drawn at its edge. */
function dots(study: Study, items: Item[], x: Axis, y: Axis): Layer[] {
  const size = items.length > 1000 ? 1.6 : 3.2;
  const layer = { shape: "dot", size, alpha: Math.max(opacity(items.length), 0.45) } as const;
  const groups = Object.groupBy(items, (item) => {
    const [[at = 0], [value = 0]] = [item.xs, item.ys];
    if (value < y.low || at < x.low) return "below";
    if (value > y.high || at > x.high) return "above";
    return trialOf(study, item)?.feasible === false ? "broken" : "usual";
  });
  const inside = ({ low, high }: Axis, [value = 0]: number[]) => clamp(value, low, high);
  const atEdge = (shape: "up" | "down", off: Item[] = []): Layer => {
    const pinned = off.map(({ id, xs, ys }) => mark(id, inside(x, xs), inside(y, ys)));
    return { ...layer, shape, size: size + 2, colour: "muted", label: "Off the scale", items: pinned };
  };
  return [
    atEdge("up", groups.above),
    atEdge("down", groups.below),
    {
      ...layer,
      shape: "cross",
      size: size + 1,
      colour: "Pruned",
      label: "Breaks a constraint",
      items: groups.broken ?? [],
    },
    ...byState(study, groups.usual ?? [], layer),
  ];
}

/** One for each trial that has both values. */
function marks(trials: Trial[], xOf: (trial: Trial) => number | undefined, objective: Objective): Item[] {
  return trials.flatMap((trial) => {
    const [x, y] = [xOf(trial), scoreOf(trial, objective)];
    return x === undefined || y === undefined ? [] : mark(trial.number, x, y);
  });
}

export function bestSoFar(study: Study, objective: Objective, all: boolean): Figure | undefined {
  if (study.ranks.size < 2) return undefined;
  const { metric, direction, target } = objective;
  const spent = (trial: Trial) => trial.gpuSecondsAtEnd;
  const scored = marks(study.trials, spent, objective);
  const records = marks(trialsOf(study, study.records[study.objectives.indexOf(objective)] ?? []), spent, objective);
  const best = ysOf(records.slice(-1));
  const targets = typeof target === "number" ? [target] : [];
  const end = Math.max(spanning(xsOf(scored)).high, 1e-3);
  const x = { low: 0, high: end * 1.02, time: true, title: "GPU time" };
  const y = widened(metricAxis(metric, direction, ysOf(scored), { all }), [...targets, ...best]);
  const sign = direction === "minimize" ? 1 : -1;
  const isOutdone = ysOf(scored).some((value) => sign * value < sign * (best[0] ?? value));
  const beyond = isOutdone ? " Dots past the line stopped early, are unconfirmed, or break a constraint." : "";
  return {
    note: `Each dot is a trial's score, at the time that it last ran.${beyond}`,
    x,
    y: padded(y),
    order: numbersOf(study.ordered.filter((trial) => scoreOf(trial, objective) !== undefined)),
    layers: [
      {
        shape: "dashes",
        colour: "muted",
        label: "Target",
        items: targets.map((at) => ({ xs: [0, end], ys: [at, at] })),
      },
      ...dots(study, scored, x, y),
      { shape: "line", colour: "best", size: 2, label: "Best so far", items: [stairs(records, x.high)] },
      {
        shape: "dot",
        colour: "best",
        size: 3.8,
        items: records.filter(({ ys: [at = 0] }) => y.low <= at && at <= y.high),
      },
    ],
  };
}

export function paretoFront(study: Study, across: Objective, up: Objective, all: boolean): Figure | undefined {
  if (across === up || !study.front.length) return undefined;
  const at = (trials: Trial[]) => marks(trials, (trial) => scoreOf(trial, across), up);
  const sign = across.direction === "minimize" ? 1 : -1;
  const scored = at(study.trials);
  const front = at(trialsOf(study, study.front)).sort(({ xs: [a = 0] }, { xs: [b = 0] }) => sign * (a - b));
  const axis = ({ metric, direction }: Objective, valuesOf: typeof xsOf) => ({
    ...widened(metricAxis(metric, direction, valuesOf(scored), { all }), valuesOf(front)),
    title: `${metric}, to ${direction}`,
  });
  const [x, y] = [axis(across, xsOf), axis(up, ysOf)];
  const edge = study.objectives.length === 2 ? [stairs(front, xsOf(front).at(-1) ?? 0)] : [];
  return {
    note: "No trial beats one on the front in every objective.",
    x: padded(x),
    y: padded(y),
    order: [...new Set([...front, ...scored].flatMap(({ id }) => id ?? []))],
    layers: [
      ...dots(study, scored, x, y),
      { shape: "line", colour: "best", size: 1.5, items: edge },
      { shape: "dot", colour: "best", size: 4.2, label: "On the front", items: front },
    ],
  };
}

/** Each trial followed by its descendants. Later forks come first, so that no branch crosses another. */
function treeOrder(trials: Trial[]): Trial[] {
  const children = Map.groupBy(trials, (trial) => trial.parent);
  const stack = (children.get(null) ?? []).filter((trial) => children.has(trial.number)).reverse();
  const order = [];
  for (let trial = stack.pop(); trial; trial = stack.pop()) {
    order.push(trial);
    stack.push(...(children.get(trial.number) ?? []).toSorted((a, b) => (a.forkStep ?? 0) - (b.forkStep ?? 0)));
  }
  return order;
}

export function forkTree(study: Study): Figure | undefined {
  if (study.trials.every((trial) => trial.parent === null)) return undefined;
  const order = treeOrder(study.trials);
  const rows = new Map<number | null, number>(order.map((trial, row) => [trial.number, row]));
  const branch = ({ number, parent, forkStep = 0 }: Trial, until: number): Item => {
    const row = rows.get(number) ?? 0;
    return { id: number, xs: [forkStep, forkStep, until], ys: [rows.get(parent) ?? row, row, row] };
  };
  const winning = study.schedule.filter((stage) => rows.has(stage.trial));
  const bestPath = winning.flatMap((stage) => trialsOf(study, [stage.trial]).map((trial) => branch(trial, stage.to)));
  const tips = order.map((trial, row) => mark(trial.number, trial.step, row));
  const size = order.length > 100 ? 1.5 : 3;
  return {
    note: "Each branch starts from its parent's weights, with changed parameters.",
    x: stepAxis(study, [0, ...xsOf(tips)]),
    y: { low: -0.5, high: order.length - 0.5, reverse: true, labels: order.map((trial) => `trial ${trial.number}`) },
    order: numbersOf(order),
    layers: [
      { shape: "line", colour: "Pruned", size: size / 2.2, items: order.map((trial) => branch(trial, trial.step)) },
      ...byState(study, tips, { shape: "dot", size }),
      { shape: "line", colour: "best", size: 2.5, label: "The best weights", items: bestPath },
      { shape: "dot", colour: "best", size: 4, items: tips.filter(({ id = -1 }) => study.best.has(id)) },
    ],
  };
}

/** `now` is in seconds since the first launch. */
export function timeline(study: Study, runs: Run[], now: number): Figure | undefined {
  if (!runs.some((run) => run.ended > run.started || run.isLive)) return undefined;
  const bar = (run: Run, from: number, to: number) => ({
    ...run,
    id: run.trial,
    xs: [from, to],
    ys: [run.lane, run.lane],
  });
  const isWaiting = (run: Run) => run.isLive && run.outcome === "Pending";
  const waits = runs.map((run) => ({ ...bar(run, run.launched, isWaiting(run) ? now : run.started), id: undefined }));
  const work = runs.filter((run) => !isWaiting(run)).map((run) => bar(run, run.started, run.isLive ? now : run.ended));
  const lanes = spanning(runs.map((run) => run.lane)).high + 1;
  const labels = Array.from({ length: lanes }, (_, lane) => `worker ${lane + 1}`);
  const isBest = (run: Run) => study.best.has(run.trial);
  return {
    note: "Each bar is one run of a trial, coloured by how it ended.",
    height: 56 + Math.min(lanes * 28, 320),
    x: {
      low: 0,
      high: spanning(xsOf([...waits, ...work])).high || 1,
      time: true,
      title: "time since the first launch",
    },
    y: { low: -0.5, high: lanes - 0.5, reverse: true, labels },
    order: [...new Set(work.map((run) => run.trial))],
    layers: [
      {
        shape: "bar",
        colour: "Pending",
        alpha: 0.6,
        label: "Waiting to start",
        items: waits.filter(({ xs }) => xs[0] !== xs[1]),
      },
      ...byState(study, work, { shape: "bar" }, (run) => (isBest(run) ? undefined : run.outcome)),
      { shape: "bar", colour: "best", label: "Best", items: work.filter(isBest) },
    ],
  };
}
