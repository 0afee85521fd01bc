// One trial in full: its results, its decisions and the end of its output.

// The kinds of decision that have a colour of their own name.
const TONED = ["completed", "pruned", "paused", "failed", "interrupted"];

class Drawer {
  /** `detailsOf(number)` promises the trial's `decisions` and `output`. */
  constructor(view, detailsOf) {
    Object.assign(this, { view, detailsOf, chart: new Chart({ hover() {} }) });
    const close = el("button.close", { ariaLabel: "Close", onclick: () => this.node.close() }, "×");
    [this.summary, this.story, this.output] = [el("div", {}), el("div", {}), el("div", {})];
    this.node = el(
      "dialog",
      { onclick: (event) => event.target === this.node && this.node.close() },
      el("article", {}, close, this.summary, this.story, this.output),
    );
  }

  open(trial) {
    this.number = trial.number;
    for (const part of [this.story, this.output]) fill(part);
    this.shown = {};
    if (!this.node.open) this.node.showModal();
    this.refresh();
  }

  async refresh() {
    const trial = this.view.study.trials[this.number];
    if (!this.node.open || !trial) return;
    if (this.isNew("summary", trial)) this.showSummary(trial);
    this.chart.show(trialCurve(this.view, trial));
    const details = await this.detailsOf(trial.number).catch((error) => ({ decisions: [], omitted: error.message }));
    if (trial.number === this.number && this.isNew("details", details)) this.showDetails(details);
  }

  /** Leaving alone what has not changed keeps the reader's selection and scrolling. */
  isNew(part, content) {
    const before = this.shown[part];
    this.shown[part] = JSON.stringify(content);
    return this.shown[part] !== before;
  }

  showSummary(trial) {
    const { study } = this.view;
    const parent = study.trials[trial.parent];
    const seeds = trial.seeds ?? [];
    const about = [
      trial.isBest && (study.front.length > 1 ? "on the Pareto front" : "the best"),
      `${study.unit} ${short(trial.step)}`,
      "scoreStep" in trial && `scored at ${study.unit} ${short(trial.scoreStep)}`,
      `trained for ${clock(trial.seconds)}`,
      trial.feasible === false && "breaks a constraint",
      parent && ["forked from ", trialLink(parent, this.view.open, `trial ${parent.number}`)],
    ];
    const metrics = study.objectives.map(({ metric }) => metric);
    const seedRow = ({ seed, values }) => [String(seed), ...metrics.map((name) => short(values[name], 6))];
    const part = (title, content) => content && [el("h3", {}, title), content];
    fill(
      this.summary,
      el("div.title", {}, el("h1", {}, `Trial ${trial.number}`), badge(trial.state)),
      el(
        "p.about",
        {},
        about.filter(Boolean).map((each) => el("span", {}, each)),
      ),
      part("Values", trial.values.size > 0 && facts([...trial.values].map(([name, value]) => [name, short(value, 6)]))),
      trial.curve.length > 1 && this.chart.node,
      part("Parameters", facts([...trial.params].map(([name, value]) => [name, String(value)]))),
      part("Seeds", seeds.length > 0 && grid(["Seed", ...metrics], seeds.map(seedRow))),
      part("Checkpoint", trial.checkpoint && el("code", {}, trial.checkpoint)),
    );
  }

  showDetails({ decisions, output, omitted }) {
    const moment = ({ at, kind, text }) =>
      el(
        "li",
        toned(TONED.includes(kind) ? kind : "Pending"),
        el("span", {}, text),
        el("time", {}, new Date(at * 1000).toLocaleTimeString()),
      );
    const tail = output && el("pre", { tabIndex: 0 }, output);
    fill(this.story, el("h3", {}, "Decisions"), el("ol.story", {}, decisions.map(moment)));
    fill(this.output, el("h3", {}, "End of its output"), tail || el("p.empty", {}, omitted ?? "There is none."));
    if (tail) tail.scrollTop = tail.scrollHeight;
  }
}
