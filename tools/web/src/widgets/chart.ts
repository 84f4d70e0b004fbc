// One time chart on uPlot. Dragging on it picks a range.
import uPlot from "uplot";

import { colourKey, el } from "../base/dom";
import { moment, tickLabel } from "../base/format";
import { length, type Range, SECOND, tidy } from "../base/range";
import { canvasFont, themeColour } from "../base/theme";
import { fact, hideTooltip, showTooltip } from "./tooltip";

const LEAST_DRAG = 4; // Pixels. Less is a click.
const AXIS_HEIGHT = 22;

export interface Line {
  label: string;
  /** Six hexadecimal digits after "#". */
  colour: string;
  /** One for each step; null where nothing was recorded. */
  values: (number | null)[];
}

export interface ChartData {
  range: Range;
  /** Milliseconds: where the first step starts, and the length of each. */
  start: number;
  step: number;
  lines: Line[];
  /** Each line stands on those before it. */
  stacked?: boolean;
  /** A part to pick out. */
  marked?: Range;
  /** Another chart, below it, shows the times. */
  noTimes?: boolean;
  /** The axis reaches at least this high. */
  top: number;
  format: (value: number) => string;
  unit: string;
}

function heights({ lines, stacked }: ChartData): (number | null)[][] {
  const floor: number[] = [];
  return lines.map(({ values }) =>
    values.map((value, i) =>
      value === null || !stacked ? value : (floor[i] = (floor[i] ?? 0) + value),
    ),
  );
}

/** Veils what is outside the marked part. */
function mark(plot: uPlot, marked: Range): void {
  const { ctx: pen, bbox } = plot;
  const end = bbox.left + bbox.width;
  const x = (time: number) => Math.min(Math.max(plot.valToPos(time, "x", true), bbox.left), end);
  pen.save();
  pen.fillStyle = themeColour("card");
  pen.globalAlpha = 0.72;
  // Lines reach a little beyond the box.
  const veil = (from: number, to: number) => {
    pen.fillRect(from, bbox.top - 2, to - from, bbox.height + 4);
  };
  if (x(marked.since) > bbox.left) veil(bbox.left - 2, x(marked.since));
  if (x(marked.until) < end) veil(x(marked.until), end + 2);
  pen.restore();
}

export class Chart {
  readonly root: HTMLElement;
  private plot: uPlot | null = null;
  private isPointedAt = false;

  /** Its height is set by the style sheet. */
  constructor(
    id: string,
    private readonly pick: (range: Range) => void,
  ) {
    this.root = el("div", { id, className: "chart" });
    new ResizeObserver(() => {
      if (this.root.clientWidth) this.plot?.setSize(this.size);
    }).observe(this.root);
  }

  private get size(): { width: number; height: number } {
    return { width: this.root.clientWidth || 300, height: this.root.clientHeight || 80 };
  }

  show(data: ChartData): void {
    const steps = data.lines[0]?.values.length ?? 0;
    const axis: uPlot.Axis = {
      stroke: themeColour("muted"),
      font: canvasFont(11),
      grid: { stroke: themeColour("grid"), width: 1 },
      ticks: { show: false },
    };
    const times: uPlot.Axis = {
      size: data.noTimes ? 6 : AXIS_HEIGHT,
      space: this.size.width < 500 && length(data.range) >= 10 * SECOND ? 60 : 100,
      values: (_, ticks, _axis, _room, step) =>
        ticks.map((tick) =>
          data.noTimes || tick >= data.range.until ? "" : tickLabel(tick, step),
        ),
    };
    const series = data.lines.map(({ colour }) => ({
      stroke: colour,
      fill: data.stacked ? `${colour}b8` : data.lines.length === 1 ? `${colour}2e` : undefined,
      width: data.stacked ? 0 : 1.5,
      points: { show: false },
      paths: uPlot.paths.stepped?.({ align: 1 }),
    }));
    const options: uPlot.Options = {
      ...this.size,
      ms: 1,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: LEAST_DRAG } },
      scales: {
        x: { range: [data.range.since, data.range.until] },
        y: { range: (_, _least, most) => [0, most > data.top ? most * 1.08 : data.top] },
      },
      axes: [
        { ...axis, ...times },
        {
          ...axis,
          size: 46,
          space: steps && data.stacked ? 36 : 20,
          values: (_, ticks) => ticks.map(data.format),
        },
      ],
      series: [{}, ...series],
      bands: data.stacked ? series.slice(1).map((_, i) => ({ series: [i + 2, i + 1] })) : [],
      hooks: {
        setCursor: [
          (plot) => {
            this.showReading(plot, data);
          },
        ],
        setSelect: [
          (plot) => {
            this.endDrag(plot);
          },
        ],
        draw: [
          (plot) => {
            if (data.marked) mark(plot, data.marked);
          },
        ],
      },
    };
    // A step is drawn from its own point to the next, so the last one needs a point after it.
    const starts = Array.from({ length: steps + 1 }, (_, i) => data.start + i * data.step);
    const rows = heights(data).map((row) => [...row, row.at(-1)]);
    this.plot?.destroy();
    this.plot = new uPlot(options, [starts, ...rows], this.root);
  }

  private endDrag(plot: uPlot): void {
    const { left, width } = plot.select;
    const since = Math.floor(plot.posToVal(left, "x"));
    const until = Math.ceil(plot.posToVal(left + width, "x"));
    if (width >= LEAST_DRAG) this.pick(tidy({ since, until }));
  }

  private showReading(plot: uPlot, data: ChartData): void {
    const { left = -1, top = 0 } = plot.cursor;
    if (left < 0 && this.isPointedAt) hideTooltip();
    this.isPointedAt = left >= 0;
    if (left < 0) return;
    const time = plot.posToVal(left, "x");
    const at = Math.floor((time - data.start) / data.step);
    const facts = data.lines.map(({ label, colour, values }) => {
      const value = values[at] ?? null;
      return fact(
        colourKey(colour, label),
        value === null ? "no data" : `${data.format(value)} ${data.unit}`.trim(),
      );
    });
    const corner = plot.over.getBoundingClientRect();
    const when = el("div", "muted", moment(time, length(data.range) < 10 * SECOND));
    showTooltip(corner.left + left, corner.top + top, when, ...facts);
  }
}
