// Elements and numbers. Strings only ever become text nodes, so nothing that a user wrote is read as markup.

/** `el("td.number", {onclick}, "text", child)`. False and null children are left out. */
function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { style = {}, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** A value for a glance. Null is a metric that was not finite, and undefined one that does not apply. */
function short(value, digits = 4) {
  if (value === undefined) return "–";
  if (value === null) return "NaN";
  if (typeof value !== "number" || (Number.isInteger(value) && Math.abs(value) < 1e9)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(value) < 1e-3 || Math.abs(value) >= 1e6 ? rounded.toExponential() : String(rounded);
}

function clock(seconds) {
  if (seconds < 59.5) return `${short(seconds, seconds < 10 ? 2 : 3)}s`;
  const [count, large, small] =
    seconds < 3599.5 ? [Math.round(seconds), "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(count / 60)}${large}` + (count % 60 ? ` ${count % 60}${small}` : "");
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const toned = (tone) => ({ style: { "--tone": `var(--${tone.toLowerCase()})` } });
const badge = (state) => el("span.badge", toned(state), state);

/** Names above their values. */
function facts(pairs) {
  return el(
    "dl.facts",
    {},
    pairs.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))),
  );
}

function grid(header, rows) {
  const line = (tag, cells) =>
    el(
      "tr",
      {},
      cells.map((cell) => el(tag, {}, cell)),
    );
  const body = el(
    "tbody",
    {},
    rows.map((row) => line("td", row)),
  );
  return el("div.scrolls", {}, el("table", {}, el("thead", {}, line("th", header)), body));
}
