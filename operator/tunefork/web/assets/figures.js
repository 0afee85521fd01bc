// The charts over time and objectives. Each takes the view and returns a figure with a `note`; a layer's `label`
// puts it in the legend.

const point = (trial, x, y) => ({ trial, xs: [x], ys: [y] });
const xsOf = (items) => items.flatMap((item) => item.xs);
const ysOf = (items) => items.flatMap((item) => item.ys);
const offScale = (axis) => (axis.cut ? " The worst values are off the scale." : "");
const opacity = (count) => Math.max(0.2, Math.min(0.85, 5 / Math.sqrt(count)));
const stepAxis = (study, steps) => padded({ ...spanning(steps), log: false, whole: true, title: study.unit }, 0.02);

/** A layer for each state that the items' trials are in, with the states that matter most on top. */
function byState(items, layer, stateOf = (item) => item.trial.state) {
  const groups = Map.groupBy(items, stateOf);
  const order = ["Pending", "Pruned", "Paused", "Interrupted", "Failed", "Completed", "Running"];
  const present = order.filter((state) => groups.has(state));
  return present.map((state) => ({ ...layer, colour: state, label: state, items: groups.get(state) }));
}

function dots(items) {
  const layer = { shape: "dot", size: items.length > 1000 ? 1.6 : 3, alpha: Math.max(opacity(items.length), 0.45) };
  const { ok = [], broken = [] } = Object.groupBy(items, ({ trial }) => (trial.feasible === false ? "broken" : "ok"));
  return [
    { ...layer, shape: "cross", colour: "Pruned", label: "Breaks a constraint", items: broken },
    ...byState(ok, layer),
  ];
}

/** A step line through the points. */
function stairs(points, until) {
  const xs = points.flatMap((each, index) => [each.xs[0], points[index + 1]?.xs[0] ?? until]);
  return { xs, ys: points.flatMap((each) => [each.ys[0], each.ys[0]]) };
}

function bestSoFar({ study, objective, objectiveIndex }) {
  if (study.ranking.length < 2) return null;
  const at = (trial) => point(trial, trial.gpuSecondsAtEnd, score(trial, objective));
  const scored = study.trials.filter((trial) => score(trial, objective) !== undefined).map(at);
  const records = study.records[objectiveIndex].map((number) => at(study.trials[number]));
  const y = objectiveAxis(objective, ysOf(scored));
  const targets = objective.target === null ? [] : [objective.target];
  const end = Math.max(study.gpuSeconds, 1e-3);
  const level = (value) => ({ xs: [0, end], ys: [value, value] });
  const sign = objective.direction === "minimize" ? 1 : -1;
  const isOutdone = scored.some(({ ys }) => sign * ys[0] < sign * records.at(-1).ys[0]);
  const beyond = isOutdone ? " Dots past the line stopped early, are unconfirmed, or break a constraint." : "";
  return {
    note: `Each dot is a trial's score, at the time that it last ran.${beyond}${offScale(y)}`,
    x: { low: 0, high: end * 1.02, time: true, title: "GPU time" },
    y: padded(widened(y, [...targets, ...ysOf(records.slice(-1))])),
    layers: [
      { shape: "line", colour: "muted", label: "Target", inert: true, items: targets.map(level) },
      ...dots(scored),
      { shape: "line", colour: "best", size: 2, label: "Best so far", inert: true, items: [stairs(records, end)] },
      { shape: "dot", colour: "best", size: 3.5, items: records },
    ],
  };
}

/** A trial's curve up to a step. A fork's curve begins on its parent's curve. */
function curveOf({ study, objectiveIndex }, trial, until = Infinity) {
  const inherited = study.trials[trial.parent]?.curve.filter(([step]) => step === trial.forkStep) ?? [];
  return lineOf(trial, [...inherited, ...trial.curve.filter(([step]) => step <= until)], objectiveIndex);
}

function lineOf(trial, curve, objectiveIndex) {
  return { trial, xs: curve.map(([step]) => step), ys: curve.map((row) => row[1 + objectiveIndex]) };
}

function learningCurves(view) {
  const { study, objective } = view;
  if (study.trials.every((trial) => trial.curve.length < 2)) return null;
  const lines = sampled(view.matching)
    .map((trial) => curveOf(view, trial))
    .filter((line) => line.xs.length);
  const winning = lines
    .filter(({ trial }) => trial.isBest)
    .flatMap(({ trial }) =>
      lineage(study, trial).map((each, index, all) => curveOf(view, each, all[index + 1]?.forkStep)),
    );
  const marks = (stepsOf) =>
    lines.flatMap(({ trial, xs, ys }) =>
      stepsOf(trial)
        .filter((step) => xs.includes(step))
        .map((step) => point(trial, step, ys[xs.indexOf(step)])),
    );
  const ends = (...states) => marks((trial) => (states.includes(trial.state) ? [trial.step] : []));
  const forks = marks((trial) => [trial.forkStep]);
  const alpha = opacity(lines.length);
  const mark = { size: lines.length > 150 ? 2.2 : 3, alpha: Math.min(alpha + 0.3, 1) };
  const bulk = objectiveAxis(objective, ysOf(lines));
  const y = widened(bulk, ysOf(winning).slice(-1));
  return {
    note:
      (study.seeds > 1 ? `Each line is the ${study.seedAggregate} of ${study.seeds} seeds.` : "Each line is a trial.") +
      sampleNote(view.matching) +
      offScale(y),
    x: stepAxis(study, xsOf(lines)),
    y: padded(y),
    layers: [
      ...byState(lines, { shape: "line", alpha }).map((layer) => ({
        ...layer,
        label: layer.colour === "Completed" && layer.label,
      })),
      { shape: "line", colour: "best", size: study.front.length > 1 ? 1.2 : 2.5, label: "Best", items: winning },
      { ...mark, shape: "pause", colour: "Paused", label: "Paused", items: marks((trial) => trial.pauses) },
      { ...mark, shape: "cross", colour: "muted", label: "Pruned", items: ends("Pruned") },
      { ...mark, shape: "cross", colour: "Failed", label: "Failed", items: ends("Failed") },
      { ...mark, shape: "dot", colour: "Completed", size: 2, items: ends("Completed") },
      { ...mark, shape: "dot", colour: "Running", label: "Running", items: ends("Running") },
      { ...mark, shape: "diamond", colour: "ink", size: mark.size + 1, label: "Forked", items: forks },
    ],
  };
}

/** One trial's curve, with each of its seeds' behind it. */
function trialCurve(view, trial) {
  const seeds = trial.seedCurves.map((curve) => lineOf(trial, curve, view.objectiveIndex));
  const own = curveOf(view, trial);
  const all = [own, ...seeds];
  return {
    x: stepAxis(view.study, xsOf(all)),
    y: padded(wholeAxis(view.objective, ysOf(all))),
    layers: [
      { shape: "line", colour: "Pruned", inert: true, items: seeds },
      { shape: "line", colour: trial.isBest ? "best" : "Completed", size: 2, inert: true, items: [own] },
    ],
  };
}

function paretoFront({ study, objective, otherObjective }) {
  if (study.objectives.length < 2 || !study.front.length) return null;
  const at = (trial) => point(trial, score(trial, objective), score(trial, otherObjective));
  const scored = study.trials.filter((trial) => score(trial, objective) !== undefined).map(at);
  const front = study.front.map(at).sort((a, b) => (a.xs[0] - b.xs[0]) * (objective.direction === "minimize" ? 1 : -1));
  const axis = (each, valuesOf) => {
    const whole = widened(objectiveAxis(each, valuesOf(scored)), valuesOf(front));
    return padded({ ...whole, title: `${each.metric}, to ${each.direction}` });
  };
  const [x, y] = [axis(objective, xsOf), axis(otherObjective, ysOf)];
  const edge = study.objectives.length === 2 ? [stairs(front, front.at(-1).xs[0])] : [];
  return {
    note: `No trial beats one on the front in every objective.${offScale(x) || offScale(y)}`,
    x,
    y,
    layers: [
      ...dots(scored),
      { shape: "line", colour: "best", size: 1.5, inert: true, items: edge },
      { shape: "dot", colour: "best", size: 4, label: "On the front", items: front },
    ],
  };
}

function timeline({ study }) {
  if (!study.gpuSeconds) return null;
  const bar = (run, from, to) => ({
    ...run,
    trial: study.trials[run.trial],
    xs: [from, to],
    ys: [run.lane - 0.36, run.lane + 0.36],
  });
  const waits = study.runs
    .filter((run) => run.started > run.launched)
    .map((run) => bar(run, run.launched, run.started));
  const work = study.runs.map((run) => bar(run, run.started, run.ended));
  const lanes = spanning(study.runs.map((run) => run.lane)).high + 1;
  const end = spanning(study.runs.map((run) => run.ended)).high;
  const outcome = (item) => (item.trial.isBest ? null : item.outcome);
  return {
    note: "Each bar is one run of a trial, coloured by how it ended.",
    height: 50 + Math.min(lanes * 26, 320),
    x: { low: 0, high: end || 1, time: true, title: "time since the first launch" },
    y: { low: lanes - 0.5, high: -0.5, labels: Array.from({ length: lanes }, (_, lane) => `worker ${lane + 1}`) },
    layers: [
      { shape: "bar", colour: "Pending", alpha: 0.5, label: "Waiting to start", items: waits },
      ...byState(work, { shape: "bar" }, outcome),
      { shape: "bar", colour: "best", label: "Best", items: work.filter((item) => item.trial.isBest) },
    ],
    decorate: (chart) => numberBars(chart, work),
  };
}

function numberBars({ ctx, area, toX, toY, style }, bars) {
  if (toY(1) - toY(0) < 16) return;
  Object.assign(ctx, { fillStyle: style.getPropertyValue("--card"), textAlign: "center" });
  for (const { trial, lane, xs } of bars) {
    const [left, right] = [Math.max(toX(xs[0]), area.left), Math.min(toX(xs[1]), area.right)];
    const [text, y] = [String(trial.number), toY(lane)];
    const fits = area.top < y && y < area.bottom && right - left > 8 + 7 * text.length;
    if (fits) ctx.fillText(text, (left + right) / 2, y + 0.5);
  }
}
