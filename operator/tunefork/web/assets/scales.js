// An axis is {low, high} with any of: title, log, time, whole, labels (one for each integer), hidden, bare (no grid).

const TIME_STEPS = [1, 2, 5, 10, 15, 30].flatMap((n) => [n, n * 60]).concat([1, 2, 3, 6, 12].map((n) => n * 3600));

/** Between an axis's values and shares of its length. */
function scaleOf({ low, high, log }) {
  // Halving keeps the widest range of doubles from overflowing.
  const [flat, unflat] = log ? [Math.log, Math.exp] : [(value) => value / 2, (value) => value * 2];
  const start = flat(low);
  const length = flat(high) - start;
  return {
    share: (value) => (length ? (flat(value) - start) / length : 0.5),
    value: (share) => unflat(start + share * length),
  };
}

function padded(axis, margin = 0.06) {
  if (axis.low === axis.high) {
    const room = Math.abs(axis.low) / 10 || 1;
    return { ...axis, low: axis.low - room, high: axis.high + room };
  }
  const { value } = scaleOf(axis);
  return { ...axis, low: value(-margin), high: value(1 + margin) };
}

/** The axis that holds these values, logarithmic if they span an order of magnitude. */
function spanning(values) {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low > high ? { low: 0, high: 1 } : { low, high, log: low > 0 && high / low > 10 };
}

function widened(axis, values) {
  const { low, high } = spanning([axis.low, axis.high, ...values]);
  return { ...axis, low, high, log: axis.log && low > 0 };
}

/** A log scale spreads the low values, which are the good ones only when minimising. */
function wholeAxis({ metric, direction }, values) {
  const axis = spanning(values);
  return { ...axis, log: axis.log && direction === "minimize", title: metric };
}

/** Like `wholeAxis`, but a few trials that blew up do not flatten the rest: `cut` says that they are off the scale. */
function objectiveAxis(objective, values) {
  const sorted = Float64Array.from(values).sort();
  const minimised = objective.direction === "minimize";
  const whole = wholeAxis(objective, sorted);
  if (sorted.length < 10) return whole;
  const poor = sorted[Math.round((sorted.length - 1) * (minimised ? 0.9 : 0.1))];
  const usual = { ...whole, [minimised ? "high" : "low"]: poor };
  const stretched = (times) => scaleOf(usual).value(minimised ? times : 1 - times);
  if (usual.low === usual.high || stretched(8) <= whole.low || stretched(8) >= whole.high) return whole;
  const limit = stretched(3);
  const kept = sorted.filter((value) => (minimised ? value <= limit : value >= limit));
  return { ...wholeAxis(objective, kept), cut: true };
}

/** About `count` pairs of a value and its label. */
function ticks(axis, count) {
  const low = Math.min(axis.low, axis.high);
  const high = Math.max(axis.low, axis.high);
  if (axis.hidden) return [];
  if (low === high) return [[low, formatValue(low)]];
  if (axis.log && high / low > 5) {
    const powers = multiples(Math.floor(Math.log10(low)), Math.log10(high), Math.ceil(Math.log10(high / low) / count));
    const factors = powers.length * 3 <= count + 4 ? [1, 2, 5] : powers.length * 2 <= count + 2 ? [1, 3] : [1];
    const values = powers.flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)));
    return values.filter((value) => low <= value && value <= high).map((value) => [value, formatValue(value)]);
  }
  const rough = high / count - low / count;
  let step = roundStep(rough);
  if (axis.time && rough > 1) {
    step = Math.min(...TIME_STEPS.filter((each) => each >= rough), Math.max(roundStep(rough / 3600), 20) * 3600);
  }
  if (axis.whole || axis.labels) step = Math.max(step, 1);
  const label = (value) =>
    axis.labels ? axis.labels[value] : axis.time ? formatDuration(value) : formatValue(value, 12);
  return multiples(low, high, step)
    .map((value) => [value, label(value)])
    .filter(([, text]) => text !== undefined);
}

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}
