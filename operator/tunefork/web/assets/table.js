// The table of trials, a page at a time.

const PAGE = 15;
// Columns from results/columns.py that need more than the default look. To add a column, go there.
const COLUMN_STYLES = { seconds: { name: "Time", show: formatDuration, first: -1 }, note: { kind: ".note" } };

/** Each has a `name`, the `value` that it sorts by, and perhaps a `show` and a `first` order of -1. */
function columns(study) {
  const objectives = study.objectives.map(({ metric, direction }) => ({
    name: metric,
    value: (trial) => trial.values.get(metric),
    first: direction === "minimize" ? 1 : -1,
    kind: ".score",
  }));
  return [
    { name: "Rank", value: (trial) => trial.rank + 1 || undefined, isHidden: objectives.length > 1 },
    { name: "Trial", value: (trial) => trial.number },
    { name: "State", value: (trial) => trial.state, show: badge },
    ...objectives,
    ...study.constrained.map((name) => ({ name, value: (trial) => trial.values.get(name) })),
    { name: study.unit, value: (trial) => trial.step, first: -1 },
    ...study.parameters.map(({ name }) => ({ name, value: (trial) => trial.params.get(name) })),
    ...study.columns.map((key) => ({
      name: key[0].toUpperCase() + key.slice(1),
      value: (trial) => trial[key] ?? undefined,
      ...COLUMN_STYLES[key],
    })),
  ].filter((column) => !column.isHidden);
}

/** Trials with no value come last in either order. */
function sortedBy(trials, value, order) {
  const groups = Object.groupBy(trials, (trial) => ((value(trial) ?? "") === "" ? "absent" : "present"));
  const { present = [], absent = [] } = groups;
  const compare = (a, b) => (typeof a === typeof b ? (a > b) - (a < b) : typeof a > typeof b ? 1 : -1);
  return [...present.sort((a, b) => order * compare(value(a), value(b))), ...absent];
}

class TrialTable {
  sort = { index: -1 };
  page = 0;

  constructor(view) {
    this.view = view;
    const oninput = () => this.show({ page: 0 });
    this.search = el("input", {
      type: "search",
      placeholder: "Trial number or note",
      ariaLabel: "Search the trials",
      oninput,
    });
    [this.chips, this.body, this.footer] = [el("div.chips"), el("div.scrolls"), el("footer")];
    const header = el("header", el("h2", "Trials"), this.chips, this.search);
    this.node = el("section.card.trials", header, this.body, this.footer);
  }

  show(changes = {}) {
    Object.assign(this, changes);
    const { study } = this.view;
    const all = columns(study);
    const trials = this.sort.order ? sortedBy(this.found(), all[this.sort.index].value, this.sort.order) : this.found();
    this.page = Math.max(0, Math.min(this.page, Math.ceil(trials.length / PAGE) - 1));
    const start = this.page * PAGE;
    const rows = trials.slice(start, start + PAGE).map((trial) => this.row(trial, all));
    const headings = all.map((column, index) => this.heading(column, index));
    const chips = stateCounts(study).map(([state]) => this.chip(state));
    const range = `${start + 1}–${start + rows.length} of ${trials.length.toLocaleString("en")}`;
    const turns = [this.turn("Previous", -1, !start), this.turn("Next", 1, start + PAGE >= trials.length)];

    this.node.hidden = !study.trials.length;
    fill(this.chips, chips);
    fill(this.body, tableOf(headings, rows));
    fill(this.footer, el("p", rows.length ? range : "No trial matches."), trials.length > PAGE && turns);
  }

  found() {
    const words = this.search.value.trim().toLowerCase();
    if (/^\d+$/.test(words)) return this.view.matching.filter((trial) => trial.number === Number(words));
    return this.view.matching.filter((trial) => !words || trial.note.toLowerCase().includes(words));
  }

  chip(state) {
    const isOn = state === this.view.state;
    return toggle(state, isOn, () => this.view.change({ state: isOn ? null : state }));
  }

  turn(text, pages, disabled) {
    return el("button", { disabled, onclick: () => this.show({ page: this.page + pages }) }, text);
  }

  heading({ name, first = 1 }, index) {
    const order = this.sort.index === index ? this.sort.order : 0;
    const onclick = () => this.show({ sort: { index, order: -order || first }, page: 0 });
    return el("th", { ariaSort: ["descending", "none", "ascending"][order + 1] }, el("button", { onclick }, name));
  }

  row(trial, all) {
    const cell = ({ value, show = formatValue, kind = "" }) =>
      el(`td${kind}`, { title: String(value(trial) ?? "") }, show(value(trial)));
    const onclick = () => this.view.open(trial);
    const onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // Or the same key would press the drawer's close button.
      onclick();
    };
    return el(trial.isBest ? "tr.opens.best" : "tr.opens", { tabIndex: 0, onclick, onkeydown }, all.map(cell));
  }
}
