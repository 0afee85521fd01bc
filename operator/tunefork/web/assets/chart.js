// The one chart, on a canvas: lines, bars and marks that each belong to a trial, with hover, click and zoom.
//
// A figure is {x, y, layers}. A layer is {shape, tone, items} with any of size, alpha and inert, and an item is
// {trial, xs, ys}. A figure may also have `margins`, `decorate(chart)`, and `onDrag(box)` in place of zooming.

const REACH = 14;

const SHAPES = {
  line(pen, xs, ys, size) {
    xs.forEach((x, index) => pen.lineTo(x, ys[index]));
    pen.lineWidth = size;
    pen.stroke();
  },
  bar(pen, [left, right], [top, bottom]) {
    const width = right - left;
    if (width > 6) pen.roundRect(left, top, width - 1, bottom - top, 2.5);
    else pen.rect(left, top, width, bottom - top);
    pen.fill();
  },
  dot(pen, [x], [y], size) {
    pen.arc(x, y, size, 0, 7);
    pen.fill();
  },
  cross(pen, [x], [y], size) {
    for (const slope of [size, -size]) (pen.moveTo(x - size, y - slope), pen.lineTo(x + size, y + slope));
    pen.lineWidth = 1.4;
    pen.stroke();
  },
  pause(pen, [x], [y], size) {
    for (const left of [x - size, x + size / 3]) pen.fillRect(left, y - size * 1.2, size / 1.5, size * 2.4);
  },
  diamond(pen, [x], [y], size) {
    for (const [across, down] of [
      [-1, 0],
      [0, 1],
      [1, 0],
      [0, -1],
    ])
      pen.lineTo(x + across * size, y + down * size);
    pen.fill();
  },
};

class Chart {
  /** `pointer` is told of `hover(trial, event)` and `open(trial)`. */
  constructor(pointer) {
    [this.base, this.overlay] = [el("canvas", {}), el("canvas", {})];
    this.reset = el("button.reset", { hidden: true, onclick: () => this.zoomTo(null) }, "Reset zoom");
    this.node = el("div.chart", {}, this.base, this.overlay, this.reset);
    this.pen = this.base.getContext("2d");
    this.pointer = pointer;
    this.overlay.onpointerdown = (event) => this.press(event);
    this.overlay.onpointermove = (event) => this.move(event);
    this.overlay.onpointerup = (event) => this.release(event);
    this.overlay.onpointercancel = () => (this.anchor = null);
    this.overlay.onpointerleave = () => pointer.hover(null);
    new ResizeObserver(() => this.draw()).observe(this.node);
  }

  show(figure) {
    this.figure = figure;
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
    this.pen.font = `11px ${this.style.fontFamily}`;
    this.drawAxes(width, height);
    this.clipped(this.pen, () => this.figure.layers.forEach((layer) => this.paint(this.pen, layer, layer.items)));
    this.figure.decorate?.(this);
  }

  drawAxes(width, height) {
    const [x, y] = ["x", "y"].map((name) => ({ ...this.figure[name], ...this.zoom?.[name] }));
    const rows = ticks(y, height / (y.labels ? 22 : 50));
    const left = 12 + Math.max(0, ...rows.map(([, label]) => this.pen.measureText(label).width));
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
      this.write(label, Math.min(this.toX(value), width - this.pen.measureText(label).width / 2), area.bottom + 13);
    }
    if (x.title) this.write(x.title, (area.left + area.right) / 2, height - 7, { room: width / 1.5 });
    if (y.title) this.write(y.title + (y.log ? " (log scale)" : ""), 0, 7, { align: "left", room: width });
  }

  colour(tone) {
    return this.style.getPropertyValue(`--${tone.toLowerCase()}`);
  }

  box(tone, ...rectangle) {
    this.pen.fillStyle = this.colour(tone);
    this.pen.fillRect(...rectangle);
  }

  /** Text, cut in the middle to fit `room`, with a halo that keeps it legible over lines. */
  write(whole, x, y, { align = "center", tone = "muted", room = Infinity } = {}) {
    let text = whole;
    for (let kept = Math.min(whole.length, 100); kept > 2 && this.pen.measureText(text).width > room; kept--) {
      text = `${whole.slice(0, kept / 3)}…${whole.slice(-Math.ceil((2 * kept) / 3))}`;
    }
    const colours = { fillStyle: this.colour(tone), strokeStyle: this.colour("card") };
    Object.assign(this.pen, { textAlign: align, textBaseline: "middle", lineWidth: 3, lineJoin: "round" }, colours);
    this.pen.strokeText(text, x, y);
    this.pen.fillText(text, x, y);
  }

  clipped(pen, paint) {
    const { left, right, top, bottom } = this.area;
    pen.save();
    pen.beginPath();
    pen.rect(left - 1, top - 5, right - left + 6, bottom - top + 10);
    pen.clip();
    paint();
    pen.restore();
  }

  paint(pen, { shape, tone, size = 1, alpha = 1 }, items) {
    pen.fillStyle = pen.strokeStyle = this.colour(tone);
    [pen.globalAlpha, pen.lineJoin] = [alpha, "round"];
    for (const item of items) {
      pen.beginPath();
      SHAPES[shape](pen, item.xs.map(this.toX), item.ys.map(this.toY), size);
    }
  }

  /** Picks out one trial, or none. */
  highlight(trial) {
    const pen = this.overlay.getContext("2d");
    pen.clearRect(0, 0, this.node.clientWidth, this.node.clientHeight);
    if (!trial || !this.area) return;
    this.clipped(pen, () => {
      for (const { shape, items } of this.figure.layers.filter((layer) => !layer.inert)) {
        const own = items.filter((item) => item.trial === trial);
        this.paint(pen, { shape, tone: "ink", size: shape === "line" ? 2 : 4.5 }, own);
      }
    });
  }

  trialAt({ offsetX: x, offsetY: y }) {
    let found = null;
    let least = REACH;
    for (const { shape, items } of this.figure.layers.filter((layer) => !layer.inert)) {
      for (const item of items) {
        const gap = distance(shape, item.xs.map(this.toX), item.ys.map(this.toY), x, y);
        if (gap <= least) [found, least] = [item.trial, gap];
      }
    }
    return found;
  }

  press(event) {
    if (event.button) return;
    this.anchor = { x: event.offsetX, y: event.offsetY };
    this.overlay.setPointerCapture(event.pointerId);
  }

  /** The box dragged out so far, in pixels, or null for what is still a click. */
  dragged({ offsetX, offsetY }) {
    const { x, y } = this.anchor || { x: offsetX, y: offsetY };
    if (Math.hypot(offsetX - x, offsetY - y) < REACH / 2) return null;
    const box = {
      left: Math.min(x, offsetX),
      right: Math.max(x, offsetX),
      top: Math.min(y, offsetY),
      bottom: Math.max(y, offsetY),
    };
    if (this.figure.onDrag) return { ...box, left: x - 8, right: x + 8 };
    // A nearly straight drag zooms along that line alone.
    if (box.bottom - box.top < REACH) return { ...box, top: this.area.top, bottom: this.area.bottom };
    return box.right - box.left < REACH ? { ...box, left: this.area.left, right: this.area.right } : box;
  }

  move(event) {
    const box = this.dragged(event);
    const trial = box ? null : this.trialAt(event);
    this.overlay.style.cursor = trial ? "pointer" : "crosshair";
    this.pointer.hover(trial, event);
    if (!box) return;
    this.highlight(null);
    const pen = Object.assign(this.overlay.getContext("2d"), { fillStyle: this.colour("wash") });
    pen.fillRect(box.left, box.top, box.right - box.left, box.bottom - box.top);
  }

  release(event) {
    const box = this.dragged(event);
    const trial = this.anchor && this.trialAt(event);
    this.anchor = null;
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
