// Chooses the range and the ticks of an axis.

import { formatDuration, formatValue } from "../format.ts";
import type { Objective } from "../types.ts";

export interface Axis {
  low: number;
  high: number;
  title?: string;
  log?: boolean;
  /** Its values are seconds. */
  time?: boolean;
  whole?: boolean;
  /** One for each integer from 0. */
  labels?: string[];
  reverse?: boolean;
  hidden?: boolean;
  /** Some values are off the scale. */
  cut?: boolean;
}

const TIME_STEPS = [1, 2, 5, 10, 15, 30].flatMap((n) => [n, n * 60]).concat([1, 2, 3, 6, 12].map((n) => n * 3600));

/** Converts between an axis's values and shares of its length. */
export function scaleOf({ low, high, log }: Axis) {
  // Halving keeps the widest range of doubles from overflowing.
  const flat = log ? Math.log : (value: number) => value / 2;
  const unflat = log ? Math.exp : (value: number) => value * 2;
  const length = flat(high) - flat(low);
  return {
    share: (value: number) => (length ? (flat(value) - flat(low)) / length : 0.5),
    value: (share: number) => unflat(flat(low) + share * length),
  };
}

export const clamp = (value: number, low: number, high: number): number => Math.max(low, Math.min(value, high));

export function padded(axis: Axis, margin = 0.06): Axis {
  if (axis.low === axis.high) {
    const room = Math.abs(axis.low) / 10 || 1;
    return { ...axis, low: axis.low - room, high: axis.high + room };
  }
  const { value } = scaleOf(axis);
  return { ...axis, low: value(-margin), high: value(1 + margin) };
}

/** The range of these values, without those that are not numbers. */
export function spanning(values: Iterable<number>): Axis {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return low > high ? { low: 0, high: 1 } : { low, high };
}

export function widened(axis: Axis, values: number[]): Axis {
  return { ...axis, ...spanning([axis.low, axis.high, ...values.filter((value) => !axis.log || value > 0)]) };
}

export interface Scaling {
  /** Left unset, the scale is logarithmic where that spreads out the good values. */
  log?: boolean | undefined;
  /** Whether to show the outliers too. */
  all?: boolean;
  /** At least this share of the values is on the scale. */
  keep?: number;
}

/** An axis for a metric, scaled to the values that matter. A few very poor ones do not flatten the rest. */
export function metricAxis(
  metric: string,
  direction: Objective["direction"] | undefined,
  values: number[],
  how: Scaling = {},
): Axis {
  const whole = spanning(values);
  const log = how.log ?? (direction === "minimize" && whole.low > 0 && whole.high / whole.low > 10);
  const sorted = Float64Array.from(values.filter((value) => (log ? value > 0 : !Number.isNaN(value)))).sort();
  const axis = { ...(log && !sorted.length ? { low: 0.1, high: 1 } : spanning(sorted)), log, title: metric };
  if (how.all || sorted.length < 4 || axis.low === axis.high) return axis;
  const shares = sorted.map(scaleOf(axis).share);
  const [from, to] = usualRange(shares, direction, how.keep ?? 0.5);
  const kept = spanning(sorted.filter((_, index) => from <= (shares[index] ?? 0) && (shares[index] ?? 0) <= to));
  const { share } = scaleOf(axis);
  const length = share(kept.high) - share(kept.low);
  return length > 0 && length < 0.6 ? { ...axis, ...kept, cut: true } : axis;
}

/** Of sorted values from 0 to 1. For an objective it is measured from the best value, and else from the middle. */
function usualRange(shares: Float64Array, direction: string | undefined, keep: number): [number, number] {
  const quantile = (share: number) => shares[Math.round(share * (shares.length - 1))] ?? 0;
  if (!direction) {
    const [low, high] = [quantile(0.15), quantile(0.85)];
    return [low - 3 * (high - low), high + 3 * (high - low)];
  }
  const behind = (share: number) => (direction === "minimize" ? quantile(share) : 1 - quantile(1 - share));
  // Ties for the best value say nothing about the scale, so the reach always passes the next value.
  const gaps = shares.map((share) => (direction === "minimize" ? share : 1 - share) || Infinity);
  const reach = Math.max(5 * behind(0.25), 2 * behind(keep), 2 * spanning(gaps).low);
  return direction === "minimize" ? [0, reach] : [1 - reach, 1];
}

/** About `count` values and their labels. */
export function ticks(axis: Axis, count: number): { value: number; label: string }[] {
  const { low, high } = axis;
  if (low === high) return [{ value: low, label: formatValue(low) }];
  if (axis.log && high / low > 5) {
    const decades = Math.log10(high) - Math.log10(low);
    const powers = multiples(Math.floor(Math.log10(low)), Math.log10(high) + 1e-9, Math.ceil(decades / (count + 1)));
    const factors = decades * 3 <= count + 1 ? [1, 2, 5] : decades * 2 <= count + 1 ? [1, 3] : [1];
    const values = powers.flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)));
    return values
      .filter((value) => low <= value && value <= high)
      .map((value) => ({ value, label: formatValue(value) }));
  }
  const rough = high / count - low / count;
  let step = roundStep(rough);
  if (axis.time && rough > 1) {
    step = Math.min(...TIME_STEPS.filter((each) => each >= rough), Math.max(roundStep(rough / 3600), 20) * 3600);
  }
  if (axis.whole || axis.labels) step = Math.max(step, 1);
  return multiples(low, high, step).flatMap((value) => {
    const label = axis.labels ? axis.labels[value] : axis.time ? formatDuration(value) : formatValue(value, 12);
    return label === undefined ? [] : { value, label };
  });
}

function roundStep(rough: number): number {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough * 0.8) ?? 10);
}

function multiples(low: number, high: number, step: number): number[] {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.min(Math.floor(high / step + 1e-9) - first + 1, 100);
  return Array.from({ length }, (_, index) => (first + index) * step);
}
