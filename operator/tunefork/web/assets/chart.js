// Draws every chart on a canvas: lines, bars and marks that each belong to a trial, with hover, click and zoom.
//
// A figure is {x, y, layers}. A layer is {shape, colour, items} with any of size, alpha and inert, and an item is
// {trial, xs, ys}. A figure may also have `margins`, `decorate(chart)`, and `onDrag(box)` in place of zooming.

const HIT_RADIUS = 14;

const SHAPES = {
  line(ctx, xs, ys, size) {
    xs.forEach((x, index) => ctx.lineTo(x, ys[index]));
    ctx.lineWidth = size;
    ctx.stroke();
  },
  bar(ctx, [left, right], [top, bottom]) {
    const width = right - left;
    if (width > 6) ctx.roundRect(left, top, width - 1, bottom - top, 2.5);
    else ctx.rect(left, top, width, bottom - top);
    ctx.fill();
  },
  dot(ctx, [x], [y], size) {
    ctx.arc(x, y, size, 0, 7);
    ctx.fill();
  },
  cross(ctx, [x], [y], size) {
    for (const slope of [size, -size]) (ctx.moveTo(x - size, y - slope), ctx.lineTo(x + size, y + slope));
    ctx.lineWidth = 1.4;
    ctx.stroke();
  },
  pause(ctx, [x], [y], size) {
    for (const left of [x - size, x + size / 3]) ctx.fillRect(left, y - size * 1.2, size / 1.5, size * 2.4);
  },
  diamond(ctx, [x], [y], size) {
    ctx.moveTo(x - size, y);
    ctx.lineTo(x, y + size);
    ctx.lineTo(x + size, y);
    ctx.lineTo(x, y - size);
    ctx.fill();
  },
};

class Chart {
  /** The chart calls `pointer.hover(trial, event)` and `pointer.open(trial)`. */
  constructor(pointer) {
    [this.base, this.overlay] = [el("canvas"), el("canvas")];
    this.reset = el("button.reset", { hidden: true, onclick: () => this.zoomTo(null) }, "Reset zoom");
    this.node = el("div.chart", this.base, this.overlay, this.reset);
    this.ctx = this.base.getContext("2d");
    this.pointer = pointer;
    this.overlay.onpointerdown = (event) => this.press(event);
    this.overlay.onpointermove = (event) => this.move(event);
    this.overlay.onpointerup = (event) => this.release(event);
    this.overlay.onpointercancel = () => (this.dragStart = null);
    this.overlay.onpointerleave = () => pointer.hover(null);
    new ResizeObserver(() => this.draw()).observe(this.node);
  }

  show(figure) {
    this.figure = figure;
    this.interactiveLayers = figure.layers.filter((layer) => !layer.inert);
    if (this.area) this.draw();
  }

  zoomTo(zoom) {
    [this.zoom, this.reset.hidden] = [zoom, !zoom];
    this.draw();
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.node;
    if (!width || !this.figure) return;
    this.style = getComputedStyle(this.node);
    for (const canvas of [this.base, this.overlay]) {
      [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
      canvas.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
    }
    this.ctx.font = `11px ${this.style.fontFamily}`;
    this.drawAxes(width, height);
    this.paint(this.ctx, this.figure.layers);
    this.figure.decorate?.(this);
  }

  drawAxes(width, height) {
    const [x, y] = ["x", "y"].map((name) => ({ ...this.figure[name], ...this.zoom?.[name] }));
    const rows = ticks(y, height / (y.labels ? 22 : 50));
    const left = 12 + Math.max(0, ...rows.map(([, label]) => this.ctx.measureText(label).width));
    const margins = { left, right: 12, top: y.title ? 24 : 6, bottom: x.title ? 38 : 22, ...this.figure.margins };
    const area = (this.area = { ...margins, right: width - margins.right, bottom: height - margins.bottom });
    const [across, up] = [scaleOf(x), scaleOf(y)];
    // A canvas drops a path with a point that is astronomically far away.
    const near = (share) => Math.max(-1e4, Math.min(share, 1e4));
    this.toX = (value) => area.left + near(across.share(value)) * (area.right - area.left);
    this.toY = (value) => area.bottom - near(up.share(value)) * (area.bottom - area.top);
    this.fromX = (pixel) => across.value((pixel - area.left) / (area.right - area.left));
    this.fromY = (pixel) => up.value((area.bottom - pixel) / (area.bottom - area.top));
    for (const [value, label] of rows) {
      if (!y.bare) this.box("line", area.left, Math.round(this.toY(value)), area.right - area.left, 1);
      this.write(label, area.left - 8, this.toY(value), { align: "right" });
    }
    for (const [value, label] of ticks(x, width / 90)) {
      this.write(label, Math.min(this.toX(value), width - this.ctx.measureText(label).width / 2), area.bottom + 13);
    }
    if (x.title) this.write(x.title, (area.left + area.right) / 2, height - 7, { room: width / 1.5 });
    if (y.title) this.write(y.title + (y.log ? " (log scale)" : ""), 0, 7, { align: "left", room: width });
  }

  cssColour(colour) {
    return this.style.getPropertyValue(`--${colour.toLowerCase()}`);
  }

  box(colour, ...rectangle) {
    this.ctx.fillStyle = this.cssColour(colour);
    this.ctx.fillRect(...rectangle);
  }

  /** Text, cut in the middle to fit `room`, with a halo that keeps it legible over lines. */
  write(whole, x, y, { align = "center", colour = "muted", room = Infinity } = {}) {
    let text = whole;
    for (let kept = Math.min(whole.length, 100); kept > 2 && this.ctx.measureText(text).width > room; kept--) {
      text = `${whole.slice(0, kept / 3)}…${whole.slice(-Math.ceil((2 * kept) / 3))}`;
    }
    const colours = { fillStyle: this.cssColour(colour), strokeStyle: this.cssColour("card") };
    Object.assign(this.ctx, { textAlign: align, textBaseline: "middle", lineWidth: 3, lineJoin: "round" }, colours);
    this.ctx.strokeText(text, x, y);
    this.ctx.fillText(text, x, y);
  }

  /** Draws the layers, clipped to the area inside the axes. */
  paint(ctx, layers) {
    const { left, right, top, bottom } = this.area;
    ctx.save();
    ctx.beginPath();
    ctx.rect(left - 1, top - 5, right - left + 6, bottom - top + 10);
    ctx.clip();
    for (const { shape, colour, size = 1, alpha = 1, items } of layers) {
      ctx.fillStyle = ctx.strokeStyle = this.cssColour(colour);
      [ctx.globalAlpha, ctx.lineJoin] = [alpha, "round"];
      for (const item of items) {
        ctx.beginPath();
        SHAPES[shape](ctx, item.xs.map(this.toX), item.ys.map(this.toY), size);
      }
    }
    ctx.restore();
  }

  /** Highlights one trial, or none. */
  highlight(trial) {
    const ctx = this.overlay.getContext("2d");
    ctx.clearRect(0, 0, this.node.clientWidth, this.node.clientHeight);
    if (!trial || !this.area) return;
    const layers = this.interactiveLayers.map(({ shape, items }) => {
      const own = items.filter((item) => item.trial === trial);
      return { shape, colour: "ink", size: shape === "line" ? 2 : 4.5, items: own };
    });
    this.paint(ctx, layers);
  }

  trialAt({ offsetX: x, offsetY: y }) {
    let found = null;
    let least = HIT_RADIUS;
    for (const { shape, items } of this.interactiveLayers) {
      for (const item of items) {
        const gap = distance(shape, item.xs.map(this.toX), item.ys.map(this.toY), x, y);
        if (gap <= least) [found, least] = [item.trial, gap];
      }
    }
    return found;
  }

  press(event) {
    if (event.button) return;
    this.dragStart = { x: event.offsetX, y: event.offsetY };
    this.overlay.setPointerCapture(event.pointerId);
  }

  /** The box dragged out so far, in pixels, or null while it is still a click. */
  dragged({ offsetX, offsetY }) {
    const { x, y } = this.dragStart || { x: offsetX, y: offsetY };
    if (Math.hypot(offsetX - x, offsetY - y) < HIT_RADIUS / 2) return null;
    const box = {
      left: Math.min(x, offsetX),
      right: Math.max(x, offsetX),
      top: Math.min(y, offsetY),
      bottom: Math.max(y, offsetY),
    };
    if (this.figure.onDrag) return { ...box, left: x - 8, right: x + 8 };
    // A nearly straight drag zooms along that line alone.
    if (box.bottom - box.top < HIT_RADIUS) return { ...box, top: this.area.top, bottom: this.area.bottom };
    return box.right - box.left < HIT_RADIUS ? { ...box, left: this.area.left, right: this.area.right } : box;
  }

  move(event) {
    const box = this.dragged(event);
    const trial = box ? null : this.trialAt(event);
    this.overlay.style.cursor = trial ? "pointer" : "crosshair";
    this.pointer.hover(trial, event);
    if (!box) return;
    this.highlight(null);
    const ctx = Object.assign(this.overlay.getContext("2d"), { fillStyle: this.cssColour("wash") });
    ctx.fillRect(box.left, box.top, box.right - box.left, box.bottom - box.top);
  }

  release(event) {
    const box = this.dragged(event);
    const trial = this.dragStart && this.trialAt(event);
    this.dragStart = null;
    if (!box) return trial && this.pointer.open(trial);
    const x = { low: this.fromX(box.left), high: this.fromX(box.right) };
    const y = { low: this.fromY(box.bottom), high: this.fromY(box.top) };
    if (this.figure.onDrag) this.figure.onDrag({ x, y });
    else this.zoomTo({ x: { ...x, log: this.figure.x.log }, y: { ...y, log: this.figure.y.log } });
  }
}

function distance(shape, xs, ys, x, y) {
  if (shape === "bar") return Math.hypot(Math.max(xs[0] - x, 0, x - xs[1]), Math.max(ys[0] - y, 0, y - ys[1]));
  let least = Math.hypot(xs[0] - x, ys[0] - y);
  for (let index = 1; index < xs.length; index++) {
    const [fromX, fromY] = [x - xs[index - 1], y - ys[index - 1]];
    const [across, down] = [xs[index] - xs[index - 1], ys[index] - ys[index - 1]];
    const along = Math.max(0, Math.min((fromX * across + fromY * down) / (across ** 2 + down ** 2 || 1), 1));
    least = Math.min(least, Math.hypot(fromX - along * across, fromY - along * down));
  }
  return least;
}
