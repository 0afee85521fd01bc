// Builds elements and formats numbers. Strings become text nodes, so a user's text is never read as markup.

/** `el("td.number", {onclick}, "text", child)`. The properties are optional. False and null children are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { style = {}, ...rest } = children[0]?.constructor === Object ? children.shift() : {};
  const node = Object.assign(document.createElement(tag), rest);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** A value in few digits. Null is a metric that was not finite, and undefined one that does not apply. */
function formatValue(value, digits = 4) {
  if (value === undefined) return "–";
  if (value === null) return "NaN";
  if (typeof value !== "number" || (Number.isInteger(value) && Math.abs(value) < 1e9)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(value) < 1e-3 || Math.abs(value) >= 1e6 ? rounded.toExponential() : String(rounded);
}

function formatDuration(seconds) {
  if (seconds < 59.5) return `${formatValue(seconds, seconds < 10 ? 2 : 3)}s`;
  const [count, large, small] =
    seconds < 3599.5 ? [Math.round(seconds), "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(count / 60)}${large}` + (count % 60 ? ` ${count % 60}${small}` : "");
}

const pluralize = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const colourStyle = (colour) => ({ style: { "--colour": `var(--${colour.toLowerCase()})` } });
const badge = (state) => el("span.badge", colourStyle(state), state);
const toggle = (text, ariaPressed, onclick) => el("button", { ariaPressed, onclick }, text);
const titleWithBadge = (tag, text, state) => el("div.title", el(tag, text), badge(state));
/** Wraps each item in an element of its own. */
const wrapAll = (selector, items) => items.map((item) => el(selector, item));
const subtitle = (parts) => el("p.about", wrapAll("span", parts.filter(Boolean)));

/** Names above their values. */
function facts(pairs) {
  const items = pairs.map(([name, value]) => el("div", el("dt", name), el("dd", value)));
  return el("dl.facts", items);
}

const tableOf = (headings, rows) => el("table", el("thead", el("tr", headings)), el("tbody", rows));

function grid(header, rows) {
  const lines = rows.map((cells) => el("tr", wrapAll("td", cells)));
  return el("div.scrolls", tableOf(wrapAll("th", header), lines));
}
