// The top of the page: what the study is, its best trial, and how far it has come.

const trialLink = (trial, open, text = String(trial.number)) => el("button.link", { onclick: () => open(trial) }, text);
const formatPairs = (map) =>
  [...map].map(([name, value]) => [name, el("span", { title: String(value) }, formatValue(value))]);

function heading({ study }) {
  const goals = study.objectives.map(({ direction, metric }) => `${direction} ${metric}`).join(", ");
  const updated = new Date(study.updated * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return [
    titleWithBadge("h1", study.name, study.phase),
    subtitle([goals, `${study.sampler} sampler`, `${study.scheduler} scheduler`, `last event ${updated}`]),
    study.phase === "Failed" && el("p.notice", colourStyle("Failed"), study.message),
    study.warnings.map((warning) => el("p.notice", colourStyle("Paused"), warning)),
  ];
}

function bestTrial({ study, open }) {
  const [best] = study.front;
  if (!best) {
    const why = `No trial has a score that counts${study.phase === "Failed" ? "" : " yet"}.`;
    return [el("h2", "Best trial"), el("p.empty", why)];
  }
  const figure = (trial, metric, ...caption) =>
    el("div.figure", el("strong", formatValue(trial.values.get(metric), 5)), el("span", caption));
  if (study.front.length > 1) {
    const extremes = study.objectives.map(({ metric, direction }, index) => {
      const trial = study.trials[study.records[index].at(-1)];
      const caption = `${direction === "minimize" ? "lowest" : "highest"} ${metric}, `;
      return figure(trial, metric, caption, trialLink(trial, open, `trial ${trial.number}`));
    });
    return [el("h2", `${pluralize(study.front.length, "trial")} on the Pareto front`), el("div.figures", extremes)];
  }
  const scores = study.objectives.map(({ metric }) => figure(best, metric, metric));
  const where = `${best.state.toLowerCase()} at ${study.unit} ${formatValue(best.step)}`;
  return [
    el("header", el("h2", "Best trial"), el("p", trialLink(best, open, `Trial ${best.number}`), `, ${where}`)),
    el("div.figures", scores),
    facts(formatPairs(best.params)),
  ];
}

function stateCounts({ trials }) {
  const groups = Map.groupBy(trials, (trial) => trial.state);
  return STATES.filter((state) => groups.has(state)).map((state) => [state, groups.get(state).length]);
}

function progress({ study }) {
  const counts = stateCounts(study);
  const total = study.trials.length;
  const part = ([state, count]) =>
    el("i", { style: { ...colourStyle(state).style, width: `${(100 * count * study.shareSpent) / total}%` } });
  const key = ([state, count]) =>
    el("span.dot", colourStyle(state), el("b", count.toLocaleString("en")), state.toLowerCase());
  return [
    el("header", el("h2", "Progress"), el("p", study.progress)),
    el("div.meter", counts.map(part)),
    el("div.legend", counts.map(key)),
    study.phase !== "Failed" && study.message && el("p.about", `${study.phase}: ${study.message}`),
    facts([
      ["GPU time", formatDuration(study.gpuSeconds)],
      ["Elapsed", formatDuration(study.duration)],
      ["Steps trained", study.steps.toLocaleString("en")],
      ["Parallelism", String(study.parallelism)],
    ]),
  ];
}
