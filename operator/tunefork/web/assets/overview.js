// The top of the page: what the study is, its best trial, and how far it has come.

const trialLink = (trial, open, text = String(trial.number)) => el("button.link", { onclick: () => open(trial) }, text);
const shortPairs = (map) => [...map].map(([name, value]) => [name, el("span", { title: String(value) }, short(value))]);

function heading({ study }) {
  const goals = study.objectives.map(({ direction, metric }) => `${direction} ${metric}`).join(", ");
  const updated = new Date(study.updated * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const about = [goals, `${study.sampler} sampler`, `${study.scheduler} scheduler`, `last event ${updated}`];
  return [
    el("div.title", {}, el("h1", {}, study.name), badge(study.phase)),
    el(
      "p.about",
      {},
      about.map((each) => el("span", {}, each)),
    ),
    study.phase === "Failed" && el("p.notice", toned("Failed"), study.message),
    study.warnings.map((warning) => el("p.notice", toned("Paused"), warning)),
  ];
}

function bestTrial({ study, open }) {
  const [best] = study.front;
  if (!best) {
    const why = `No trial has a score that counts${study.phase === "Failed" ? "" : " yet"}.`;
    return [el("h2", {}, "Best trial"), el("p.empty", {}, why)];
  }
  const figure = (value, caption) => el("div.figure", {}, el("strong", {}, value), el("span", {}, caption));
  if (study.front.length > 1) {
    const extremes = study.objectives.map(({ metric, direction }, index) => {
      const trial = study.trials[study.records[index].at(-1)];
      const caption = `${direction === "minimize" ? "lowest" : "highest"} ${metric}, `;
      return figure(short(trial.values.get(metric), 5), [caption, trialLink(trial, open, `trial ${trial.number}`)]);
    });
    return [
      el("h2", {}, `${counted(study.front.length, "trial")} on the Pareto front`),
      el("div.figures", {}, extremes),
    ];
  }
  const where = `${best.state.toLowerCase()} at ${study.unit} ${short(best.step)}`;
  return [
    el(
      "header",
      {},
      el("h2", {}, "Best trial"),
      el("p", {}, trialLink(best, open, `Trial ${best.number}`), `, ${where}`),
    ),
    el(
      "div.figures",
      {},
      study.objectives.map(({ metric }) => figure(short(best.values.get(metric), 5), metric)),
    ),
    facts(shortPairs(best.params)),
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
    el("i", { style: { ...toned(state).style, width: `${(100 * count * study.shareSpent) / total}%` } });
  const key = ([state, count]) =>
    el("span.dot", toned(state), el("b", {}, count.toLocaleString("en")), state.toLowerCase());
  return [
    el("header", {}, el("h2", {}, "Progress"), el("p", {}, study.progress)),
    el("div.meter", {}, counts.map(part)),
    el("div.legend", {}, counts.map(key)),
    study.phase !== "Failed" && study.message && el("p.about", {}, `${study.phase}: ${study.message}`),
    facts([
      ["GPU time", clock(study.gpuSeconds)],
      ["Elapsed", clock(study.duration)],
      ["Steps trained", study.steps.toLocaleString("en")],
      ["Parallelism", String(study.parallelism)],
    ]),
  ];
}
