"use strict";
// Load and counters over time. Dragging on either chart picks a range.
/* exported Timeline */
/* global prepareCanvas */

const LINE_COLOURS = [
  "#2f7ed8",
  "#1a9e6e",
  "#d6452f",
  "#9467bd",
  "#c29100",
  "#17a2b8",
  "#d4569f",
  "#7f7f7f",
];
const AXIS_HEIGHT = 14;

/** @param {number} value */
function brief(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: 3, notation: "compact" });
}

class Timeline {
  /**
   * @param {TimelineData} data
   * @param {HTMLCanvasElement} loadCanvas
   * @param {HTMLCanvasElement} seriesCanvas
   * @param {() => void} changed Called when a drag has changed the range.
   */
  constructor(data, loadCanvas, seriesCanvas, changed) {
    this.data = data;
    this.loadCanvas = loadCanvas;
    this.seriesCanvas = seriesCanvas;
    this.duration = data.slot * data.slots;
    /** @type {SlotRange | null} */
    this.range = null;
    /** @type {SeriesData[]} */
    this.shownSeries = [];
    this.load = new Float64Array(data.slots);
    this.followDrags(loadCanvas, changed);
    this.followDrags(seriesCanvas, changed);
  }

  /** @param {TimelineData} data Of any event, since all have the same slots. */
  show(data) {
    this.data = data;
    // First each slot's change from the one before, so that a long wait costs no more than a short.
    this.load.fill(0);
    /** @type {(position: number, change: number) => void} */
    const step = (position, change) => {
      const slot = Math.floor(Math.max(position, 0));
      const late = Math.max(position, 0) - slot;
      if (slot < data.slots) this.load[slot] += change * (1 - late);
      if (slot + 1 < data.slots) this.load[slot + 1] += change * late;
    };
    for (let at = 0; at < data.stretches.length; at += 4) {
      const [from, to, , value] = data.stretches.slice(at, at + 4);
      step(from, value / (to - from));
      step(to, -value / (to - from));
    }
    for (let slot = 1; slot < data.slots; slot++) this.load[slot] += this.load[slot - 1];
    for (let at = 0; at < data.cells.length; at += 3)
      this.load[data.cells[at]] += data.cells[at + 2];
  }

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {() => void} changed
   */
  followDrags(canvas, changed) {
    let anchor = 0;
    /** @param {number} x */
    const slotAt = (x) => Math.min(Math.max(x / canvas.clientWidth, 0), 1) * this.data.slots;
    /** @param {PointerEvent} event */
    const stretch = ({ offsetX, pointerId }) => {
      if (!canvas.hasPointerCapture(pointerId)) return;
      const from = Math.floor(slotAt(Math.min(anchor, offsetX)));
      const to = Math.ceil(slotAt(Math.max(anchor, offsetX)));
      this.range = Math.abs(offsetX - anchor) < 3 ? null : { from, to };
      changed();
    };
    canvas.addEventListener("pointerdown", (event) => {
      anchor = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", stretch);
    canvas.addEventListener("pointerup", stretch);
  }

  /** CPUs in use, threads waiting, or else value per second, for each bar. */
  bars() {
    // A bar narrower than ten periods would show the sampling, not the load.
    const shortest = (10 * this.data.cpuPerValue) / this.data.slot;
    const size = Math.ceil(Math.max((5 * this.data.slots) / this.loadCanvas.clientWidth, shortest));
    const bars = [];
    for (let from = 0; from < this.data.slots; from += size) {
      const slots = this.load.subarray(from, from + size);
      const perMillisecond = slots.reduce((a, b) => a + b, 0) / (slots.length * this.data.slot);
      bars.push({
        from,
        size: slots.length,
        height: perMillisecond * (this.data.cpuPerValue || this.data.waitPerValue || 1000),
      });
    }
    return bars;
  }

  drawLoad() {
    const context = prepareCanvas(this.loadCanvas);
    const floor = this.loadCanvas.clientHeight - AXIS_HEIGHT;
    const perSlot = this.loadCanvas.clientWidth / this.data.slots;
    const bars = this.bars();
    const top = Math.max(...bars.map((bar) => bar.height)) || 1;
    context.fillStyle = "#f2a56b";
    for (const { from, size, height } of bars) {
      context.fillRect(from * perSlot, floor, size * perSlot, (-height / top) * floor);
    }
    this.annotate(context, top);
  }

  drawSeries() {
    const context = prepareCanvas(this.seriesCanvas);
    const floor = this.seriesCanvas.clientHeight - AXIS_HEIGHT;
    const perTime = this.seriesCanvas.clientWidth / this.duration;
    let top = 0;
    for (const { unit, points } of this.shownSeries) {
      top = Math.max(top, unit === "percent" ? 100 : 0, ...points.filter((_, at) => at % 2));
    }
    context.lineWidth = 1.5;
    this.shownSeries.forEach(({ points }, line) => {
      context.strokeStyle = LINE_COLOURS[line % LINE_COLOURS.length];
      context.lineCap = "round";
      context.beginPath();
      for (let at = 0; at < points.length; at += 2) {
        const y = floor - (points[at + 1] / (top || 1)) * (floor - 1);
        // Twice, so that a lone point shows as a dot.
        context.lineTo(points[at] * perTime, y);
        context.lineTo(points[at] * perTime + 0.1, y);
      }
      context.stroke();
    });
    this.annotate(context, top);
  }

  /**
   * Draws the gaps, the range and the scales.
   * @param {CanvasRenderingContext2D} context
   * @param {number} top The value at the top of the chart.
   */
  annotate(context, top) {
    const { clientWidth: width, clientHeight: height } = context.canvas;
    const { gaps, slot } = this.data;
    /** @type {(from: number, to: number, colour: string) => void} */
    const shade = (from, to, colour) => {
      const scale = width / this.duration;
      context.fillStyle = colour;
      context.fillRect(from * scale, 0, Math.max((to - from) * scale, 1), height - AXIS_HEIGHT);
    };
    shade(0, this.duration, "#80808018");
    for (let at = 0; at < gaps.length; at += 2) shade(gaps[at], gaps[at + 1], "#80808070");
    if (this.range) shade(this.range.from * slot, this.range.to * slot, "#2f7ed850");

    context.font = "11px system-ui, sans-serif";
    context.fillStyle = getComputedStyle(context.canvas).color;
    context.fillText(brief(top), 3, 8);
    const wanted = (this.duration * 90) / width;
    const power = 10 ** Math.floor(Math.log10(wanted));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= wanted) ?? 10);
    for (let time = 0; time < this.duration - wanted / 3; time += step) {
      const x = (time / this.duration) * width;
      context.fillRect(x, height - AXIS_HEIGHT, 1, 4);
      context.fillText(
        `${Number((time / 1000).toPrecision(6))}s`,
        x + 3,
        height - AXIS_HEIGHT / 2 + 1,
      );
    }
  }

  draw() {
    this.drawLoad();
    if (this.shownSeries.length) this.drawSeries();
  }

  /** The colour of each line shown, and the labels that set it apart. */
  legend() {
    return this.shownSeries.map(({ labels }, line) => {
      const own = Object.entries(labels).filter(
        ([key, value]) =>
          key === "gpu" || this.shownSeries.some((other) => other.labels[key] !== value),
      );
      const short = own.filter(([key]) => ["host", "gpu", "pid", "sensor", "clock"].includes(key));
      const text = (short.length ? short : own).map((pair) => pair.join("=")).join(" ");
      return {
        colour: LINE_COLOURS[line % LINE_COLOURS.length],
        text,
        title: own.map((pair) => pair.join("=")).join(" "),
      };
    });
  }
}
