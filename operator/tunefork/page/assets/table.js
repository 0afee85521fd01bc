// The table of trials, a page at a time.

const PAGE = 15;

/** Each has a `name`, the `value` that it sorts by, and perhaps a `show` and a `first` order of -1. */
function columns(study) {
  const objectives = study.objectives.map(({ metric, direction }) => ({
    name: metric, value: (trial) => trial.values.get(metric), first: direction === "minimize" ? 1 : -1, kind: ".score",
  }));
  return [
    { name: "Rank", value: (trial) => trial.rank + 1 || undefined, isHidden: objectives.length > 1 },
    { name: "Trial", value: (trial) => trial.number },
    { name: "State", value: (trial) => trial.state, show: badge },
    ...objectives,
    ...study.constrained.map((name) => ({ name, value: (trial) => trial.values.get(name) })),
    { name: study.unit, value: (trial) => trial.step, first: -1 },
    ...study.parameters.map(({ name }) => ({ name, value: (trial) => trial.params.get(name) })),
    { name: "Time", value: (trial) => trial.seconds, show: clock, first: -1 },
    { name: "Note", value: remarks, kind: ".note" },
  ].filter((column) => !column.isHidden);
}

/** Trials with no value come last in either order. */
function sortedBy(trials, value, order) {
  const [present, absent] = [[], []];
  for (const trial of trials) {
    const key = value(trial) ?? "";
    (key === "" ? absent : present).push([key, trial]);
  }
  const compare = (a, b) => (typeof a === typeof b ? (a > b) - (a < b) : typeof a > typeof b ? 1 : -1);
  return [...present.sort(([a], [b]) => order * compare(a, b)), ...absent].map(([, trial]) => trial);
}

class TrialTable {
  sort = { index: -1 };
  page = 0;

  constructor(view) {
    this.view = view;
    const oninput = () => this.show({ page: 0 });
    this.search = el("input", { type: "search", placeholder: "Trial number or note", ariaLabel: "Search the trials", oninput });
    [this.chips, this.body, this.footer] = [el("div.chips", {}), el("div.scrolls", {}), el("footer", {})];
    const header = el("header", {}, el("h2", {}, "Trials"), this.chips, this.search);
    this.node = el("section.card.trials", {}, header, this.body, this.footer);
  }

  show(changes = {}) {
    Object.assign(this, changes);
    const { study, matching, state } = this.view, all = columns(study), words = this.search.value.trim().toLowerCase();
    const isFound = (trial) => (/^\d+$/.test(words) ? trial.number === Number(words) : remarks(trial).toLowerCase().includes(words));
    let trials = words ? matching.filter(isFound) : matching;
    if (this.sort.index >= 0) trials = sortedBy(trials, all[this.sort.index].value, this.sort.order);
    this.page = Math.max(0, Math.min(this.page, Math.ceil(trials.length / PAGE) - 1));
    const start = this.page * PAGE, shown = trials.slice(start, start + PAGE);
    const chip = ([each]) => el("button", { ariaPressed: each === state, onclick: () => this.view.change({ state: each === state ? null : each }) }, each);
    const turn = (text, by, disabled) => el("button", { disabled, onclick: () => this.show({ page: this.page + by }) }, text);
    const head = el("thead", {}, el("tr", {}, all.map((column, index) => this.heading(column, index))));
    const range = `${start + 1}–${start + shown.length} of ${trials.length.toLocaleString("en")}`;

    this.node.hidden = !study.trials.length;
    fill(this.chips, stateCounts(study).map(chip));
    fill(this.body, el("table", {}, head, el("tbody", {}, shown.map((trial) => this.row(trial, all)))));
    fill(this.footer, el("p", {}, shown.length ? range : "No trial matches."), trials.length > PAGE && [
      turn("Previous", -1, !start),
      turn("Next", 1, start + PAGE >= trials.length),
    ]);
  }

  heading({ name, first = 1 }, index) {
    const order = this.sort.index === index ? this.sort.order : 0;
    const onclick = () => this.show({ sort: { index, order: -order || first }, page: 0 });
    return el("th", { ariaSort: ["descending", "none", "ascending"][order + 1] }, el("button", { onclick }, name));
  }

  row(trial, all) {
    const cell = ({ value, show = short, kind = "" }) => el(`td${kind}`, { title: String(value(trial) ?? "") }, show(value(trial)));
    return el(trial.isBest ? "tr.opens.best" : "tr.opens", {
      tabIndex: 0,
      onclick: () => this.view.open(trial),
      onkeydown: (event) => event.key === "Enter" && (event.preventDefault(), this.view.open(trial)),
    }, all.map(cell));
  }
}
