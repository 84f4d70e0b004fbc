// One time chart on uPlot. Dragging on it picks a range.
import uPlot from "uplot";

import { colourKey } from "./dom";
import { moment } from "./format";
import type { Range } from "./state";
import { themeColour } from "./theme";

const HEIGHT = 104;
const LEAST_DRAG = 4; // Pixels. Less is a click.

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
  /** The axis reaches at least this high. */
  top: number;
  format: (value: number) => string;
  unit: string;
}

function mean(values: (number | null)[]): number | null {
  const known = values.filter((value) => value !== null);
  return known.length ? known.reduce((a, b) => a + b) / known.length : null;
}

function tickLabels(
  _: uPlot,
  ticks: number[],
  _axis: number,
  _room: number,
  step: number,
): string[] {
  const options: Intl.DateTimeFormatOptions = {
    ...(step >= 6 * 3.6e6 && { month: "short", day: "numeric" }),
    ...(step < 24 * 3.6e6 && { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }),
    ...(step < 6e4 && { second: "2-digit" }),
    ...(step < 1000 && { fractionalSecondDigits: step < 100 ? 3 : 1 }),
  };
  return ticks.map((tick) => new Date(tick).toLocaleString(undefined, options));
}

export class Chart {
  private plot: uPlot | null = null;

  constructor(
    private readonly holder: HTMLElement,
    private readonly reading: HTMLElement,
    private readonly pick: (range: Range) => void,
  ) {
    new ResizeObserver(() => {
      if (holder.clientWidth) this.plot?.setSize({ width: holder.clientWidth, height: HEIGHT });
    }).observe(holder);
  }

  show(data: ChartData): void {
    const steps = data.lines[0]?.values.length ?? 0;
    const axis: uPlot.Axis = {
      stroke: themeColour("muted"),
      font: "11px system-ui, sans-serif",
      grid: { stroke: themeColour("grid"), width: 1 },
      ticks: { show: false },
    };
    const options: uPlot.Options = {
      width: this.holder.clientWidth,
      height: HEIGHT,
      ms: 1,
      padding: [10, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: LEAST_DRAG } },
      scales: {
        x: { range: [data.range.since, data.range.until] },
        y: { range: (_, _least, most) => [0, most > data.top ? most * 1.1 : data.top] },
      },
      axes: [
        { ...axis, size: 24, space: 90, values: tickLabels },
        { ...axis, size: 44, space: 22, values: (_, ticks) => ticks.map(data.format) },
      ],
      series: [
        {},
        ...data.lines.map((line) => ({
          stroke: line.colour,
          fill: data.lines.length === 1 ? `${line.colour}2e` : undefined,
          width: 1.5,
          points: { show: false },
          paths: uPlot.paths.stepped?.({ align: 1 }),
        })),
      ],
      hooks: {
        setCursor: [
          (plot) => {
            const left = plot.cursor.left ?? -1;
            this.showReading(data, left < 0 ? null : plot.posToVal(left, "x"));
          },
        ],
        setSelect: [
          (plot) => {
            this.endDrag(plot);
          },
        ],
      },
    };
    // A step is drawn from its own point to the next, so the last one needs a point after it.
    const times = Array.from({ length: steps + 1 }, (_, i) => data.start + i * data.step);
    const rows = data.lines.map((line) => [...line.values, line.values.at(-1)]);
    this.plot?.destroy();
    this.plot = new uPlot(options, [times, ...rows], this.holder);
    this.showReading(data, null);
  }

  private endDrag(plot: uPlot): void {
    const { left, width } = plot.select;
    const since = Math.floor(plot.posToVal(left, "x"));
    const until = Math.ceil(plot.posToVal(left + width, "x"));
    if (width >= LEAST_DRAG) this.pick({ since, until });
  }

  /** The values at a time, or else their averages. */
  private showReading(data: ChartData, time: number | null): void {
    const keys = data.lines.map(({ label, colour, values }) => {
      const value =
        time === null
          ? mean(values)
          : (values[Math.floor((time - data.start) / data.step)] ?? null);
      return colourKey(
        colour,
        `${label}${label && ": "}${value === null ? "no data" : data.format(value) + data.unit}`,
      );
    });
    const when = time === null ? "on average" : `at ${moment(time)}`;
    this.reading.replaceChildren(...keys, " ", when);
  }
}
