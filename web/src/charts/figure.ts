// A figure says what to draw, in the data's own units. `draw.ts` hands it to Chart.js.

import type { Axis } from "./axes.ts";

/** A line, one mark, or a bar from its first x to its second. A y that is NaN leaves a gap in a line. */
export interface Item {
  /** What pointing at it picks, such as a trial's number. */
  id?: number | undefined;
  xs: number[];
  ys: number[];
}

export interface Layer {
  /** A band fills the space between its two items. `up` and `down` mark values that are off the scale. */
  shape: "line" | "dashes" | "band" | "bar" | "dot" | "cross" | "square" | "diamond" | "up" | "down";
  colour: string;
  items: Item[];
  /** Its name in the legend. */
  label?: string | undefined;
  size?: number;
  alpha?: number;
}

export interface Figure {
  x: Axis;
  y: Axis;
  /** Later layers are drawn on top. */
  layers: Layer[];
  note: string;
  /** The ids in the order in which the arrow keys visit them. */
  order?: number[];
  height?: number;
  padding?: { left: number; right: number };
}

export const mark = (id: number | undefined, x: number, y: number): Item => ({ id, xs: [x], ys: [y] });
export const xsOf = (items: Item[]): number[] => items.flatMap((item) => item.xs);
export const ysOf = (items: Item[]): number[] => items.flatMap((item) => item.ys);
export const opacity = (count: number): number => Math.max(0.2, Math.min(0.85, 5 / Math.sqrt(count)));
/** The colour of one of several things that are compared. */
export const seriesColour = (index: number): string => `series-${index % 10}`;

/** A step line through marks. */
export function stairs(marks: Item[], until: number): Item {
  const [xs, ys] = [xsOf(marks), ysOf(marks)];
  return { xs: xs.flatMap((x, index) => [x, xs[index + 1] ?? until]), ys: ys.flatMap((y) => [y, y]) };
}
