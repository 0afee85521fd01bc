// A study's page: which panels it has, and what the reader has picked.

const hasForks = (study) => study.trials.some((trial) => trial.parent !== null);
const hasCurves = (study) => study.trials.some((trial) => trial.curve.length > 1);

const PANELS = [
  {
    title: "Pareto front",
    draw: paretoFront,
    applies: (study) => study.objectives.length > 1 && study.front.length > 0,
  },
  { title: "Best so far", draw: bestSoFar, applies: (study) => study.ranking.length > 1 },
  { title: "Learning curves", draw: learningCurves, applies: hasCurves },
  { title: "Fork tree", draw: forkTree, applies: hasForks, row: 1, size: ".wide" },
  {
    title: "Winning schedule",
    draw: winningSchedule,
    applies: (study) => study.schedule.length > 1,
    row: 1,
    size: ".narrow",
  },
  {
    title: "Parallel coordinates",
    draw: parallelCoordinates,
    applies: (study) => study.ranking.length > 0 && study.trials.length > 1,
    row: 2,
    size: ".wide",
  },
  {
    title: "Parameter importance",
    draw: parameterImportance,
    applies: (study) => study.importance.length > 0 && study.parameters.length > 1,
    row: 2,
    size: ".narrow",
  },
  { title: "Timeline", draw: timeline, applies: (study) => study.gpuSeconds > 0, row: 3 },
];

class Panel {
  constructor(view, { title, size = "", ...rest }) {
    Object.assign(this, rest, { view });
    [this.note, this.legend, this.body] = [el("p.note"), el("div.legend"), el("div.scrolls")];
    this.node = el(`section.card${size}`, el("h2", title), this.note, this.body, this.legend);
  }

  show() {
    this.node.hidden = !this.applies(this.view.study);
    if (this.node.hidden) return;
    const { note, content, width = 0, height = 270, ...figure } = this.draw(this.view);
    fill(this.note, note);
    if (content) return fill(this.body, content);
    if (!this.chart) fill(this.body, (this.chart = new Chart(this.view)).node);
    Object.assign(this.chart.node, { role: "img", ariaLabel: note });
    Object.assign(this.chart.node.style, { minWidth: `${width}px`, height: `${height}px` });
    const labelled = figure.layers.filter(({ label, items }) => label && items.length).reverse();
    const keys = labelled.map(({ shape, colour, label }) => el(`span.${shape}`, colourStyle(colour), label));
    fill(this.legend, keys);
    this.chart.show(figure);
  }
}

class View {
  objectiveIndex = 0;
  otherIndex = 1;
  // The filters: a state, and a range on any axis of the parallel coordinates.
  state = null;
  brushes = new Map();

  constructor(detailsOf) {
    this.panels = PANELS.map((panel) => new Panel(this, panel));
    [this.table, this.drawer] = [new TrialTable(this), new Drawer(this, detailsOf)];
    [this.heading, this.best, this.progress] = [el("header"), el("section.card.hero"), el("section.card.hero")];
    [this.pickers, this.filters, this.tip] = [el("div.pickers"), el("div.filters"), el("div.tip", { hidden: true })];
    const groups = Map.groupBy(this.panels, (panel) => panel.row).values();
    const rows = [...groups].map((panels) => panels.map((panel) => panel.node));
    this.node = el(
      "div.study",
      this.heading,
      el("div.row", this.best, this.progress),
      this.pickers,
      wrapAll("div.row", rows),
      [this.table.node, this.filters, this.tip, this.drawer.node],
    );
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.change({});
  }

  show(data) {
    this.study = prepareStudy(data);
    document.title = `${data.name} · Tunefork`;
    fill(this.heading, heading(this));
    fill(this.best, bestTrial(this));
    fill(this.progress, progress(this));
    this.change({});
  }

  change(picked) {
    Object.assign(this, picked);
    const { objectives, ordered } = this.study;
    const brushes = [...this.brushes.values()];
    if (this.otherIndex === this.objectiveIndex) this.otherIndex = this.objectiveIndex ? 0 : 1;
    [this.objective, this.otherObjective] = [objectives[this.objectiveIndex], objectives[this.otherIndex]];
    this.matching = ordered.filter(
      (trial) => (this.state ?? trial.state) === trial.state && brushes.every(({ holds }) => holds(trial)),
    );
    this.showControls();
    for (const part of [...this.panels, this.table]) part.show();
    this.drawer.refresh();
  }

  brush(key, range) {
    if (range) this.brushes.set(key, range);
    else this.brushes.delete(key);
    this.change({});
  }

  showControls() {
    const { objectives } = this.study;
    const picker = (label, field) =>
      el(
        "div.chips",
        el("span", label),
        objectives.map(({ metric }, index) => {
          const onclick = () => {
            this.change({ [field]: index });
            for (const { chart } of this.panels) chart?.zoomTo(null);
          };
          return el("button", { ariaPressed: index === this[field], onclick }, metric);
        }),
      );
    fill(
      this.pickers,
      objectives.length > 1 && picker("Objective", "objectiveIndex"),
      objectives.length > 2 && picker("Front against", "otherIndex"),
    );
    const removable = (label, onclick) => el("button", { onclick, title: "Remove this filter" }, `${label} ×`);
    const filters = [...this.brushes].map(([key, { label }]) => removable(label, () => this.brush(key, null)));
    if (this.state) filters.push(removable(this.state, () => this.change({ state: null })));
    fill(this.filters, filters.length > 0 && [el("span", pluralize(this.matching.length, "trial")), filters]);
  }

  open = (trial) => {
    this.hover(null);
    this.drawer.open(trial);
  };

  hover(trial, event) {
    this.tip.hidden = !trial;
    if (trial !== this.hovered) for (const { chart } of this.panels) chart?.highlight(trial);
    this.hovered = trial;
    if (!trial) return;
    const scores = this.study.objectives.map(({ metric }) => [metric, trial.values.get(metric)]);
    const pairs = formatPairs([...scores, [this.study.unit, trial.step], ...trial.params].slice(0, 12));
    fill(this.tip, titleWithBadge("b", `Trial ${trial.number}`, trial.state), facts(pairs));
    const beside = (at, size, room) => `${Math.max(0, at + size + 24 > room ? at - size - 14 : at + 14)}px`;
    this.tip.style.left = beside(event.clientX, this.tip.offsetWidth, innerWidth);
    this.tip.style.top = beside(event.clientY, this.tip.offsetHeight, innerHeight);
  }
}
