// The timeline's card: the chosen event's rate, and the GPUs' utilization if there are any.
import {
  ON_AND_OFF_CPU,
  type EventWeights,
  NS_PER_MS,
  type Series,
  type Timeline,
  WAIT_EVENT,
} from "./api";
import { Chart, type Line } from "./chart";
import { part } from "./dom";
import { short, span } from "./format";
import type { Range } from "./state";
import { themeColour } from "./theme";

// With more GPUs than colours, one line shows their mean.
const GPU_COLOURS = [
  "#2f9e6e",
  "#3b82d6",
  "#9b6fe0",
  "#d6569b",
  "#c79a1b",
  "#1ba3b5",
  "#d95550",
  "#7f8b99",
] as const;
const MOST_STEPS = 240;
const STEPS = [0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600].map((s) => s * 1000);

export interface TimelineData {
  range: Range;
  timeline: Timeline;
  event: string;
  gpus: Series[];
}

/** A round number of milliseconds. */
export function stepFor({ since, until }: Range): number {
  if (until - since < 5000) return 100;
  const least = (until - since) / MOST_STEPS;
  return STEPS.find((step) => step >= least) ?? Math.ceil(least / 3.6e6) * 3.6e6;
}

function gpuLines(gpus: Series[], timeline: Timeline): Line[] {
  const meanOf = (group: Series[]) => {
    const steps = timeline.covered.map(() => ({ sum: 0, count: 0 }));
    for (const [time, value] of group.flatMap((gpu) => gpu.points)) {
      const step = steps[Math.round((time - timeline.start) / timeline.step)];
      if (!step || value === null) continue;
      step.sum += value;
      step.count++;
    }
    // Readings may be further apart than steps. One then holds for a second.
    const reach = Math.ceil(1e9 / timeline.step);
    return steps.map((_, i) => {
      const latest = steps
        .slice(Math.max(i + 1 - reach, 0), i + 1)
        .filter((step) => step.count)
        .at(-1);
      return latest ? latest.sum / latest.count : null;
    });
  };
  if (gpus.length > GPU_COLOURS.length)
    return [{ label: `Mean of ${gpus.length} GPUs`, colour: GPU_COLOURS[0], values: meanOf(gpus) }];
  const oneHost = new Set(gpus.map((gpu) => gpu.labels.host)).size === 1;
  return gpus
    .map((gpu) => ({
      gpu,
      label: `${oneHost ? "" : (gpu.labels.host ?? "")} GPU ${gpu.labels.gpu ?? ""}`.trim(),
    }))
    .sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }))
    .map(({ gpu, label }, i) => ({
      label,
      colour: GPU_COLOURS[i] ?? GPU_COLOURS[0],
      values: meanOf([gpu]),
    }));
}

function describe(event: EventWeights | undefined): { title: string; unit: string; scale: number } {
  if (!event || /^(cpu|cpu-clock|task-clock)($|[:/])/.test(event.name))
    return { title: "CPU", unit: " cores", scale: 1 };
  if (event.name === WAIT_EVENT) return { title: "Waiting", unit: " threads", scale: 1 };
  if (event.unit === "nanoseconds") return { title: event.name, unit: " threads", scale: 1 };
  return {
    title: event.name,
    unit: `${event.unit === "count" ? "" : ` ${event.unit}`} a second`,
    scale: 1e9,
  };
}

export class TimelineCard {
  private data: TimelineData | null = null;
  private readonly eventChart: Chart;
  private readonly gpuChart: Chart;

  constructor(pick: (range: Range) => void) {
    this.eventChart = new Chart(part("event-chart"), part("event-reading"), pick);
    this.gpuChart = new Chart(part("gpu-chart"), part("gpu-reading"), pick);
  }

  get isInUse(): boolean {
    return part("timeline").querySelector(".u-over:hover, .u-over:active") !== null;
  }

  show(data: TimelineData | null): void {
    this.data = data?.timeline.covered.some(Boolean) ? data : null;
    this.draw();
  }

  draw(): void {
    part("timeline").hidden = !this.data;
    if (!this.data) return;
    const { range, timeline, gpus, event: name } = this.data;
    const named = (wanted: string) => timeline.events.find((other) => other.name === wanted);
    const event = named(name === ON_AND_OFF_CPU ? WAIT_EVENT : name);
    const { title, unit, scale } = describe(event);
    const time = { range, start: timeline.start / NS_PER_MS, step: timeline.step / NS_PER_MS };
    // In a sliver of a step, one sample would look like a spike.
    const least = Math.min(timeline.step, 1e9, (range.until - range.since) * NS_PER_MS) / 2;
    const values = timeline.covered.map((covered, i) =>
      covered >= least ? (scale * (event?.weights[i] ?? 0)) / covered : null,
    );
    part("event-title").textContent = title;
    part("range-text").textContent = `${span(range)} · drag to select`;
    this.eventChart.show({
      ...time,
      lines: [{ label: "", colour: themeColour("chart"), values }],
      top: 0.1,
      format: short,
      unit,
    });
    part("gpu").hidden = !gpus.length;
    if (gpus.length)
      this.gpuChart.show({
        ...time,
        lines: gpuLines(gpus, timeline),
        top: 100,
        format: (value) => `${Math.round(value)}%`,
        unit: "",
      });
  }
}
