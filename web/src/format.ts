// Formats values for people.

import type { Scalar } from "./types.ts";

/** A value in few digits. Null is a metric that was not finite, and undefined one that does not apply. */
export function formatValue(value: Scalar | null | undefined, digits = 4): string {
  if (value === undefined) return "–";
  if (value === null) return "NaN";
  if (typeof value !== "number" || (Number.isInteger(value) && Math.abs(value) < 1e9)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(value) < 1e-3 || Math.abs(value) >= 1e6 ? rounded.toExponential() : String(rounded);
}

export function formatDuration(seconds: number): string {
  if (seconds < 59.5) return `${formatValue(Number(seconds.toPrecision(seconds < 10 ? 2 : 3)))}s`;
  const [count, large, small] =
    seconds < 3599.5 ? [Math.round(seconds), "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(count / 60)}${large}${count % 60 ? ` ${count % 60}${small}` : ""}`;
}

const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

export const formatDate = (epochSeconds: number): string => DATE.format(epochSeconds * 1000);
export const formatCount = (count: number): string => count.toLocaleString("en");
export const formatShare = (share: number): string => (share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
export const capitalize = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export function pluralize(count: number, noun: string, plural = `${noun}s`): string {
  return `${formatCount(count)} ${count === 1 ? noun : plural}`;
}

/** A choice that is null, a list or a mapping becomes its JSON. */
export function asScalar(value: unknown): Scalar | undefined {
  return typeof value === "object" ? JSON.stringify(value) : (value as Scalar | undefined);
}

/** A key that a user chose may be one that every object has, such as `constructor`. */
export function own<T>(object: Record<string, T>, key: string): T | undefined {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}
