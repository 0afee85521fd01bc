// A chart that can be pointed at, picked from and zoomed, with a mouse, by touch and by keyboard.

import { computed, signal } from "@preact/signals";
import type { ComponentChildren, RefObject } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { navigate, param } from "../address.ts";
import { coloured } from "../ui/basics.tsx";
import { type Axis, clamp, scaleOf } from "./axes.ts";
import { draw, erase, geometry, nearest, type Pixel } from "./draw.ts";
import type { Figure } from "./figure.ts";

export interface Picker {
  tip(id: number): ComponentChildren;
  open(id: number): void;
}

/** What is pointed at, and where on the screen. Every chart highlights it. */
const pointed = signal<{ id: number; at: Pixel; tip: ComponentChildren } | null>(null);
const pointedId = computed(() => pointed.value?.id);

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const isDark = signal(darkScheme.matches);
darkScheme.addEventListener("change", () => {
  isDark.value = darkScheme.matches;
});

// In pixels.
const [MOUSE_REACH, FINGER_REACH, SHORTEST_DRAG] = [14, 28, 10];
const KEYS = "The arrow keys go through the trials, and Enter opens one. + and - zoom, and 0 shows all.";

interface Props {
  /** Its name in the address. A chart with none cannot be zoomed. */
  zoomName?: string;
  figure: Figure;
  picker?: Picker | undefined;
  children?: ComponentChildren;
}

export function Plot({ zoomName, figure: whole, picker, children }: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const zoomKey = `zoom.${zoomName}`;
  const zoom = param(zoomKey);
  const figure = useMemo(() => zoomed(whole, zoom), [whole, zoom]);
  const [drag, setDrag] = useState<{ from: Pixel; to: Pixel }>();
  useDrawing(canvas, figure);

  function point(id: number | undefined, [x, y]: Pixel = [0, 0]) {
    const box = canvas.current?.getBoundingClientRect();
    pointed.value =
      id === undefined || !picker || !box ? null : { id, at: [box.x + x, box.y + y], tip: picker.tip(id) };
  }

  function open(id: number | undefined) {
    point(undefined);
    if (id !== undefined) picker?.open(id);
  }

  function pixelOf(event: MouseEvent): Pixel {
    const box = (event.currentTarget as Element).getBoundingClientRect();
    return [event.clientX - box.x, event.clientY - box.y];
  }

  function zoomTo(xs: number[], ys: number[]) {
    const bounds = [xs, ys].flatMap((pair) => pair.toSorted((a, b) => a - b));
    if (zoomName) navigate({ [zoomKey]: bounds.map((value) => Number(value.toPrecision(8))).join() });
  }

  function move(event: PointerEvent) {
    const at = pixelOf(event);
    if (drag) setDrag({ ...drag, to: at });
    if (event.pointerType === "mouse") point(drag ? undefined : nearest(canvas.current, figure, at, MOUSE_REACH), at);
  }

  function press(event: PointerEvent) {
    if (event.button) return;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    setDrag({ from: pixelOf(event), to: pixelOf(event) });
  }

  /** A drag that is nearly level or nearly upright zooms along that axis alone. */
  function release(event: PointerEvent) {
    const chart = geometry(canvas.current);
    const to = pixelOf(event);
    setDrag(undefined);
    if (!drag || !chart) return;
    const [isWide, isTall] = [0, 1].map((side) => Math.abs((to[side] ?? 0) - (drag.from[side] ?? 0)) >= SHORTEST_DRAG);
    const [[x0, y0], [x1, y1]] = [chart.values(drag.from), chart.values(to)];
    if (isWide || isTall) zoomTo(isWide ? [x0, x1] : ends(figure.x), isTall ? [y0, y1] : ends(figure.y));
    else open(nearest(canvas.current, figure, to, event.pointerType === "mouse" ? MOUSE_REACH : FINGER_REACH));
  }

  function key(event: KeyboardEvent) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [order, id] = [figure.order ?? [], pointed.value?.id];
    const moves = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (moves && order.length) {
      const next = order[clamp(order.indexOf(id ?? -1) + moves, 0, order.length - 1)];
      const [chart, item] = [geometry(canvas.current), itemsOf(figure, next).at(-1)];
      const [x = 0, y = 0] = (item && chart?.pixels(item).at(-1)) ?? [];
      point(next, [x, clamp(y || 0, 0, chart?.area.bottom ?? 0)]);
    } else if (factor) {
      const item = itemsOf(figure, id).at(-1);
      zoomTo(around(figure.x, item?.xs.at(-1), factor), around(figure.y, item?.ys.at(-1), factor));
    } else if (event.key === "0") navigate({ [zoomKey]: null });
    else if (event.key === "Enter") open(id);
    else return;
    event.preventDefault();
  }

  return (
    <>
      <div class="plot" style={{ height: `${figure.height ?? 290}px` }}>
        <canvas
          ref={canvas}
          tabIndex={0}
          aria-label={`${figure.note} ${describe(figure.y)} ${KEYS}`}
          class={zoomName && "zooms"}
          onPointerDown={press}
          onPointerMove={move}
          onPointerUp={release}
          onPointerCancel={() => setDrag(undefined)}
          onPointerLeave={() => point(undefined)}
          onBlur={() => point(undefined)}
          onKeyDown={key}
        />
        <svg aria-hidden="true">
          {picker && <Highlight canvas={canvas} figure={figure} />}
          {drag && zoomName && <path class="box" d={`M${drag.from}H${drag.to[0]}V${drag.to[1]}H${drag.from[0]}Z`} />}
        </svg>
        {zoom && (
          <button type="button" class="reset" onClick={() => navigate({ [zoomKey]: null })}>
            Reset zoom
          </button>
        )}
        {children}
      </div>
      <Legend figure={figure} />
    </>
  );
}

const ends = ({ low, high }: Axis) => [low, high];
const describe = ({ title, low, high }: Axis) =>
  title ? `${title} is shown from ${low.toPrecision(4)} to ${high.toPrecision(4)}.` : "";

function itemsOf(figure: Figure, id: number | undefined) {
  return id === undefined ? [] : figure.layers.flatMap((layer) => layer.items.filter((item) => item.id === id));
}

/** The axis's range, times `factor`, around a value or its middle. */
function around(axis: Axis, centre: number | undefined, factor: number): number[] {
  const { share, value } = scaleOf(axis);
  const middle = centre === undefined ? 0.5 : share(centre);
  return [value(middle - factor / 2), value(middle + factor / 2)];
}

function zoomed(figure: Figure, zoom: string): Figure {
  const [x0, x1, y0, y1] = zoom.split(",").map(Number);
  const within = (axis: Axis, low = Number.NaN, high = Number.NaN) =>
    low < high && Number.isFinite(high - low) && (!axis.log || low > 0) ? { ...axis, low, high } : axis;
  return { ...figure, x: within(figure.x, x0, x1), y: within(figure.y, y0, y1) };
}

/** A chart that is off the screen is drawn once, when the browser is idle, and is not kept up to date until it is seen. */
function useDrawing(canvas: RefObject<HTMLCanvasElement | null>, figure: Figure): void {
  const dark = isDark.value;
  useEffect(() => {
    const node = canvas.current as HTMLCanvasElement;
    const observer = new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && drawNow(), {
      rootMargin: "100px",
    });
    const timer = geometry(node) ? undefined : setTimeout(drawNow, 1500);
    function cancel() {
      observer.disconnect();
      clearTimeout(timer);
    }
    function drawNow() {
      cancel();
      draw(node, figure);
    }
    observer.observe(node);
    return cancel;
  }, [figure, dark]);
  useEffect(() => {
    const node = canvas.current as HTMLCanvasElement;
    return () => {
      erase(node);
      pointed.value = null;
    };
  }, []);
}

function Highlight({ canvas, figure }: { canvas: RefObject<HTMLCanvasElement | null>; figure: Figure }) {
  const items = itemsOf(figure, pointedId.value);
  const chart = geometry(canvas.current);
  if (!chart) return null;
  const { left, top, width, height } = chart.area;
  return (
    <svg
      aria-hidden="true"
      x={left}
      y={top}
      width={width}
      height={height}
      viewBox={`${left} ${top} ${width} ${height}`}
    >
      {items.map((item, index) => {
        const pixels = chart.pixels(item).filter(([, y]) => Number.isFinite(y));
        const [x, y] = pixels[0] ?? [];
        return pixels.length === 1 ? (
          <circle key={index} cx={x} cy={y} r={5} />
        ) : (
          <polyline key={index} points={pixels.join(" ")} />
        );
      })}
    </svg>
  );
}

function Legend({ figure }: { figure: Figure }) {
  const layers = figure.layers.filter(({ label, items }) => label && items.length).reverse();
  return (
    <div class="legend">
      {layers.map(({ shape, colour, label, size }) => (
        <span key={`${shape} ${colour} ${label}`} class={size === 1 ? `${shape} thin` : shape} style={coloured(colour)}>
          {label}
        </span>
      ))}
    </div>
  );
}

/** It is a popover, so that it shows above a dialog too. */
export function Tooltip() {
  const node = useRef<HTMLDivElement>(null);
  const shown = pointed.value;
  useLayoutEffect(() => {
    const tip = node.current as HTMLDivElement;
    tip.togglePopover(Boolean(shown));
    if (!shown) return;
    const beside = (at: number, size: number, room: number) =>
      `${clamp(at + size + 24 > room ? at - size - 14 : at + 14, 0, Math.max(room - size, 0))}px`;
    tip.style.left = beside(shown.at[0], tip.offsetWidth, innerWidth);
    tip.style.top = beside(shown.at[1], tip.offsetHeight, innerHeight);
  });
  return (
    <div ref={node} class="tip" popover="manual" aria-live="polite">
      {shown?.tip}
    </div>
  );
}
