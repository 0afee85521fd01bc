// Draws a figure with Chart.js, and finds the item that is nearest to the pointer.

import {
  BarController,
  BarElement,
  Chart,
  type ChartDataset,
  type ChartOptions,
  Filler,
  LinearScale,
  LineElement,
  LogarithmicScale,
  type Plugin,
  PointElement,
  type Scale,
  ScatterController,
} from "chart.js";
import { type Axis, clamp, ticks } from "./axes.ts";
import type { Figure, Item, Layer } from "./figure.ts";

Chart.register(
  BarController,
  BarElement,
  Filler,
  LinearScale,
  LineElement,
  LogarithmicScale,
  PointElement,
  ScatterController,
);

const POINT_STYLES = {
  dot: "circle",
  cross: "crossRot",
  square: "rect",
  diamond: "rectRot",
  up: "triangle",
  down: "triangle",
} as const;
// With more bars than this, gaps between them would hide them.
const FEW_BARS = 1000;

type Paint = (colour: string, alpha?: number) => string;
export type Pixel = [x: number, y: number];

/** Writes each bar's id in it, where there is room. */
const barLabels: Plugin = {
  id: "barLabels",
  afterDatasetDraw({ ctx, chartArea, canvas, data }, { meta }) {
    if (meta.type !== "bar") return;
    const style = getComputedStyle(canvas);
    const font = `11px ${style.fontFamily}`;
    Object.assign(ctx, {
      fillStyle: style.getPropertyValue("--card"),
      font,
      textAlign: "center",
      textBaseline: "middle",
    });
    const rows = data.datasets[meta.index]?.data as unknown as { id?: number }[];
    meta.data.forEach((element, index) => {
      const { x, y, base, height } = element as BarElement & { base: number; height: number };
      const [left, right] = [Math.max(base, chartArea.left), Math.min(x, chartArea.right)];
      const text = String(rows[index]?.id ?? "");
      const fits = height >= 13 && chartArea.top < y && y < chartArea.bottom && right - left > 8 + 7 * text.length;
      if (fits) ctx.fillText(text, (left + right) / 2, y + 0.5);
    });
  },
};

export function draw(canvas: HTMLCanvasElement, figure: Figure): void {
  const style = getComputedStyle(canvas);
  const paint: Paint = (colour, alpha = 1) =>
    style.getPropertyValue(`--${colour.toLowerCase()}`).replace(/^#(.)(.)(.)$/, "#$1$1$2$2$3$3") +
    Math.round(255 * alpha)
      .toString(16)
      .padStart(2, "0");
  Object.assign(Chart.defaults.font, { family: style.fontFamily, size: 11 });
  const rowHeight = ((canvas.parentElement?.clientHeight ?? 0) - 50) / (figure.y.high - figure.y.low);
  // Chart.js draws its first dataset on top.
  const datasets = figure.layers.flatMap((layer) => datasetsOf(layer, paint, rowHeight)).reverse();
  const options = {
    animation: false,
    events: [],
    maintainAspectRatio: false,
    layout: { autoPadding: false, padding: figure.padding ?? { top: 6, right: 8 } },
    scales: { x: scaleOptions(figure.x, paint, true), y: scaleOptions(figure.y, paint, false) },
  } as ChartOptions;
  const chart = Chart.getChart(canvas);
  if (chart) Object.assign(chart, { options, data: { datasets } }).update("none");
  else new Chart(canvas, { type: "scatter", data: { datasets }, options, plugins: [barLabels] });
}

export const erase = (canvas: HTMLCanvasElement): void => Chart.getChart(canvas)?.destroy();

function scaleOptions(axis: Axis, paint: Paint, isX: boolean) {
  const labels = new Map<number, string>();
  return {
    type: axis.log ? "logarithmic" : "linear",
    display: !axis.hidden,
    min: axis.low,
    max: axis.high,
    reverse: axis.reverse ?? false,
    offset: false,
    border: { display: false },
    grid: { display: !isX && !axis.labels, color: paint("line"), drawTicks: false, offset: false },
    title: {
      display: Boolean(axis.title),
      color: paint("muted"),
      text: axis.title + (axis.log ? " (log)" : ""),
      padding: 2,
    },
    ticks: { color: paint("muted"), padding: 7, maxRotation: 0, callback: (value: number) => labels.get(value) },
    afterBuildTicks(scale: Scale) {
      const found = ticks(
        axis,
        Math.max(isX ? 4 : 2, isX ? scale.maxWidth / 90 : scale.maxHeight / (axis.labels ? 22 : 42)),
      );
      for (const { value, label } of found) labels.set(value, label);
      scale.ticks = found.map(({ value }) => ({ value }));
    },
  };
}

function datasetsOf({ shape, colour, items, size, alpha }: Layer, paint: Paint, rowHeight: number): ChartDataset[] {
  const fill = paint(colour, alpha);
  const points = ({ xs, ys }: Item) => xs.map((x, index) => ({ x, y: ys[index] ?? Number.NaN }));
  if (!items.length) return [];
  switch (shape) {
    case "bar": {
      const hasGaps = items.length < FEW_BARS;
      const bars = {
        type: "bar",
        indexAxis: "y",
        grouped: false,
        data: items.map(({ id, xs, ys }) => ({ id, x: xs, y: ys[0] })),
        barThickness: clamp(0.78 * rowHeight, 1, 24),
        backgroundColor: fill,
        borderColor: paint("card"),
        borderWidth: hasGaps ? { right: 1 } : 0,
        borderRadius: hasGaps ? 3 : 0,
        borderSkipped: false,
        inflateAmount: 0,
      };
      return [bars as unknown as ChartDataset];
    }
    case "line":
    case "dashes":
    case "band":
      return items.map((item, index) => ({
        data: points(item),
        showLine: true,
        pointRadius: item.xs.length === 1 && shape === "line" ? 1.5 : 0,
        borderColor: fill,
        backgroundColor: fill,
        borderWidth: shape === "band" ? 0 : (size ?? 1.2),
        borderDash: shape === "dashes" ? [5, 4] : [],
        borderJoinStyle: "round",
        fill: shape === "band" && index === 1 ? "+1" : false,
      }));
    default:
      return [
        {
          data: items.flatMap(points),
          pointStyle: POINT_STYLES[shape],
          pointRadius: size ?? 3,
          pointRotation: shape === "down" ? 180 : 0,
          backgroundColor: fill,
          borderColor: fill,
          borderWidth: shape === "cross" ? 1.4 : 0,
        },
      ];
  }
}

/** Converts between the pixels and the values of a chart that has been drawn. */
export function geometry(canvas: HTMLCanvasElement | null) {
  const chart = canvas && Chart.getChart(canvas);
  const { x, y } = chart?.scales ?? {};
  if (!(chart && x && y)) return undefined;
  return {
    area: chart.chartArea,
    pixels: ({ xs, ys }: Item) =>
      xs.map((at, index): Pixel => [x.getPixelForValue(at), y.getPixelForValue(ys[index] ?? Number.NaN)]),
    values: ([left, top]: Pixel): Pixel => [x.getValueForPixel(left) ?? 0, y.getValueForPixel(top) ?? 0],
  };
}

/** The id of the nearest item within `reach` pixels. Among equals, the one on top wins. */
export function nearest(
  canvas: HTMLCanvasElement | null,
  figure: Figure,
  at: Pixel,
  reach: number,
): number | undefined {
  const chart = geometry(canvas);
  let [found, least]: [number | undefined, number] = [undefined, reach];
  for (const item of chart ? figure.layers.flatMap((layer) => layer.items) : []) {
    if (item.id === undefined) continue;
    chart?.pixels(item).forEach((end, index, all) => {
      const distance = distanceToSegment(at, all[index - 1] ?? end, end);
      if (distance <= least) [found, least] = [item.id, distance];
    });
  }
  return found;
}

function distanceToSegment([x, y]: Pixel, [x0, y0]: Pixel, [x1, y1]: Pixel): number {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = clamp(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return Math.hypot(x - x0 - along * dx, y - y0 - along * dy);
}
