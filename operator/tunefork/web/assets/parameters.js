// How the parameters relate to the result: parallel coordinates, and importance.

const MAX_AXES = 16;
// Where a trial crosses the axis of a parameter that it does not have.
const ABSENT = -0.1;
// Each shade colours this top share of the trials.
const SHADES = [
  [1, "Pruned", "The rest"],
  [0.3, "Completed", "Top 30%"],
  [0.1, "best", "Top 10%"],
];

/** One for each parameter and objective: its `name`, its scale, and a trial's `valueOf` on that scale. */
function parallelAxes({ study, objective }) {
  const shares = study.importance.find(({ metric }) => metric === objective.metric)?.shares ?? {};
  const weight = ({ name }) => (Object.hasOwn(shares, name) ? shares[name] : 0);
  const chosen = study.parameters.toSorted((a, b) => weight(b) - weight(a)).slice(0, MAX_AXES);
  const parameters = study.parameters
    .filter((each) => chosen.includes(each))
    .map(({ name, choices, ...range }) => {
      if (!choices) return { name, key: `parameter ${name}`, ...range, valueOf: (trial) => trial.params.get(name) };
      const places = new Map(choices.map((choice, index) => [choice, index]));
      const scale = { low: -0.3, high: choices.length - 0.7, labels: choices.map((choice) => formatValue(choice)) };
      return { name, key: `parameter ${name}`, ...scale, valueOf: (trial) => places.get(trial.params.get(name)) };
    });
  const objectives = study.objectives.map((each) => {
    const valueOf = (trial) => score(trial, each);
    const scores = study.trials.map(valueOf).filter((value) => value !== undefined);
    return { ...objectiveAxis(each, scores), name: each.metric, key: `objective ${each.metric}`, valueOf };
  });
  return [...parameters, ...objectives];
}

function parallelCoordinates(view) {
  const { study } = view;
  if (!study.ranking.length || study.trials.length < 2) return null;
  const axes = parallelAxes(view);
  const scales = axes.map(scaleOf);
  const height = (index, value) =>
    value === undefined ? ABSENT : Math.max(0, Math.min(scales[index].share(value), 1));
  const xs = axes.map((_, index) => index);
  const lines = sampled(view.matching).map((trial) => ({
    trial,
    xs,
    ys: xs.map((at) => height(at, axes[at].valueOf(trial))),
  }));
  const hasAbsent = xs.map((index) => lines.some((line) => line.ys[index] === ABSENT));
  const isFront = study.objectives.length > 1;
  const shades = isFront ? [] : SHADES;
  const shadeOf = ({ trial }) => shades.findLast(([share]) => trial.rank < share * study.ranking.length) ?? SHADES[0];
  const groups = Map.groupBy(lines, shadeOf);
  const layers = SHADES.map((shade, index) => {
    const alpha = Math.min(opacity(lines.length) * (0.7 + 0.35 * index), 0.9);
    return { shape: "line", colour: shade[1], label: shade[2], alpha, items: groups.get(shade) ?? [] };
  });
  const best = lines.filter(({ trial }) => trial.isBest);
  layers.push({
    shape: "line",
    colour: "best",
    size: isFront ? 1.2 : 3,
    label: isFront && "On the front",
    items: best,
  });

  function decorate(chart) {
    const [top, bottom] = [chart.toY(1), chart.toY(0)];
    const gap = chart.toX(1) - chart.toX(0);
    axes.forEach((axis, index) => {
      const x = Math.round(chart.toX(index));
      const isLast = index === axes.length - 1;
      const label = (text, share) =>
        chart.write(text, x + (isLast ? 7 : -7), chart.toY(share), {
          align: isLast ? "left" : "right",
          room: Math.min(gap - 10, 56),
        });
      chart.box("muted", x, top, 1, bottom - top);
      const edges = view.brushes.get(axis.key)?.bounds.map((value) => chart.toY(height(index, value)));
      if (edges) chart.box("ink", x - 2, edges[0], 5, edges[1] - edges[0]);
      chart.write(axis.name, x, 9, { colour: "ink", room: Math.min(gap - 6, 124) });
      for (const [value, text] of ticks(axis, axis.labels ? 12 : 4)) label(text, scales[index].share(value));
      if (hasAbsent[index]) label("none", ABSENT);
    });
  }

  function onDrag({ x, y }) {
    const index = Math.max(0, Math.min(Math.round((x.low + x.high) / 2), axes.length - 1));
    const { key, name, valueOf, labels } = axes[index];
    // A drag past an end also takes the values that are off the scale there.
    const low = y.low <= 0 ? -Infinity : scales[index].value(y.low);
    const high = y.high >= 1 ? Infinity : scales[index].value(y.high);
    const words =
      labels?.filter((_, place) => low <= place && place <= high).join(", ") ??
      [low > -Infinity && `from ${formatValue(low, 3)}`, high < Infinity && `to ${formatValue(high, 3)}`]
        .filter(Boolean)
        .join(" ");
    const holds = (trial) =>
      valueOf(trial) === undefined ? y.low <= ABSENT : low <= valueOf(trial) && valueOf(trial) <= high;
    view.brush(key, { bounds: [Math.max(low, axes[index].low), high], label: `${name} ${words}`, holds });
  }

  const fewer =
    study.parameters.length > MAX_AXES ? ` Shown: ${MAX_AXES} of ${study.parameters.length} parameters.` : "";
  const capped = axes.some((axis) => axis.cut) ? " The worst scores are drawn at the end of their axis." : "";
  return {
    note: `Drag along an axis to filter the trials.${sampleNote(view.matching)}${fewer}${capped}`,
    width: axes.length * (axes.some(({ name }) => name.length > 12) ? 116 : 72) + 56,
    x: { low: 0, high: axes.length - 1, hidden: true },
    y: { low: hasAbsent.includes(true) ? ABSENT : 0, high: 1, hidden: true },
    margins: { left: 64, right: 64, top: 30, bottom: 10 },
    layers,
    decorate,
    onDrag,
  };
}

function parameterImportance({ study, objective }) {
  if (!study.importance.length || study.parameters.length < 2) return null;
  const found = study.importance.find(({ metric }) => metric === objective.metric);
  if (!found) return { note: `The trials are too noisy to tell for ${objective.metric}.`, content: [] };
  const shares = Object.entries(found.shares).sort((a, b) => b[1] - a[1]);
  const percent = (share) => `${Math.round(share * 100)}%`;
  const rows = shares.map(([name, share]) => [
    el("span", name),
    el("div.meter", el("i", { style: { width: `${share * 100}%`, "--colour": "var(--completed)" } })),
    el("b", percent(share)),
  ]);
  return {
    note: `The parameters explain ${percent(found.explained)} of the ranking by ${objective.metric}. Each one's share:`,
    content: el("div.importance", rows),
  };
}
