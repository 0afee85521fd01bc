// Filters on parameters and objectives. A filter holds the very bounds that its label shows.

import { keysFrom, navigate, param } from "../address.ts";
import { type Axis, metricAxis } from "../charts/axes.ts";
import { asScalar } from "../format.ts";
import type { Parameter, Trial } from "../types.ts";
import { paramOf, type Study, scoreOf } from "./model.ts";

/** A parameter or an objective. A choice's place on its axis is its index. */
export interface Dimension {
  /** Its filter's name in the address. */
  key: string;
  name: string;
  axis: Axis;
  placeOf(trial: Trial): number | undefined;
}

/** It has a range, whose ends are included, or choices. `absent` also lets in the trials that have no value. */
export interface Filter {
  low: number;
  high: number;
  choices?: string[];
  absent: boolean;
}

const ABSENT = "~none";

export const filterKeys = (): string[] => [...keysFrom("param."), ...keysFrom("value.")];

export function dimensions(study: Study): Dimension[] {
  const objectives = study.objectives.map((objective) => {
    const { metric, direction } = objective;
    const placeOf = (trial: Trial) => scoreOf(trial, objective);
    const scores = study.trials.map((trial) => placeOf(trial) ?? Number.NaN);
    return { key: `value.${metric}`, name: metric, axis: metricAxis(metric, direction, scores), placeOf };
  });
  return [...objectives, ...study.parameters.map(parameterDimension)];
}

function parameterDimension(parameter: Parameter): Dimension {
  const { name } = parameter;
  const key = `param.${name}`;
  if (!("choices" in parameter)) {
    const placeOf = (trial: Trial) => {
      const value = paramOf(trial, name);
      return typeof value === "number" ? value : undefined;
    };
    return { key, name, axis: parameter, placeOf };
  }
  const places = new Map(parameter.choices.map((choice, index) => [asScalar(choice), index]));
  const labels = parameter.choices.map((choice) => String(asScalar(choice)));
  const axis = { low: -0.3, high: labels.length - 0.7, labels };
  return { key, name, axis, placeOf: (trial) => places.get(paramOf(trial, name)) };
}

/** In the address, a filter is `0.1..0.5`, `..0.5` or `["adam","sgd"]`, and perhaps `~none` after that. */
export function filterOf({ key }: Dimension): Filter | undefined {
  const absent = param(key).endsWith(ABSENT);
  const text = param(key).slice(0, absent ? -ABSENT.length : undefined);
  const ends = text.split("..");
  const [low = Number.NaN, high = Number.NaN] = ends.map((end, side) =>
    end ? Number(end) : side ? Infinity : -Infinity,
  );
  if (ends.length === 2 && !Number.isNaN(low) && !Number.isNaN(high)) return { low, high, absent };
  try {
    return { low: -Infinity, high: Infinity, choices: JSON.parse(text).map(String), absent };
  } catch {
    return undefined;
  }
}

export function setFilter({ key }: Dimension, filter: Filter | undefined): void {
  const end = (value: number) => (Number.isFinite(value) ? String(value) : "");
  const text = filter && (filter.choices ? JSON.stringify(filter.choices) : `${end(filter.low)}..${end(filter.high)}`);
  navigate({ [key]: text && text + (filter?.absent ? ABSENT : ""), page: null, filter: null });
}

export function passes({ axis, placeOf }: Dimension, { low, high, choices, absent }: Filter, trial: Trial): boolean {
  const place = placeOf(trial);
  if (place === undefined) return absent;
  return choices ? choices.includes(axis.labels?.[place] ?? "") : low <= place && place <= high;
}

export function filterLabel({ name }: Dimension, { low, high, choices, absent }: Filter): string {
  if (choices) return `${name}: ${[...choices, ...(absent ? ["none"] : [])].join(", ") || "nothing"}`;
  const [hasLow, hasHigh] = [low, high].map(Number.isFinite);
  let range = hasLow ? `${name} ≥ ${low}` : hasHigh ? `${name} ≤ ${high}` : `${name}: any`;
  if (hasLow && hasHigh) range = low === high ? `${name} = ${low}` : `${low} ≤ ${name} ≤ ${high}`;
  return absent ? `${range}, or none` : range;
}

/** The filter for a drag between two places on an axis. They are rounded here, so that the label is exact. */
export function draggedFilter(axis: Axis, low: number, high: number, absent: boolean): Filter {
  if (axis.labels) {
    return { low, high, absent, choices: axis.labels.filter((_, place) => low <= place && place <= high) };
  }
  const round = (value: number, inward: (value: number) => number) => {
    if (axis.whole || !Number.isFinite(value)) return inward(value);
    // Three digits of the axis's length, or on a log axis, of the value itself.
    const unit = axis.log ? Math.min(value, axis.high - axis.low) : axis.high / 2 - axis.low / 2;
    const digits = 3 + Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(unit));
    return Number(value.toPrecision(Math.min(Math.max(digits || 1, 1), 17)));
  };
  const [from, to] = [round(low, Math.ceil), round(high, Math.floor)];
  return from <= to ? { low: from, high: to, absent } : { low, high, choices: [], absent };
}
