// The timeline above a view: the chosen event's rate, and the GPUs' utilization if there are any.
import { el, fill, part } from "../base/dom";
import { byName, count, figure, short } from "../base/format";
import { fixedRange, type Range } from "../base/range";
import { mean, meanRate, rateOf, ratesIn, sum } from "../base/rates";
import {
  NS_PER_MS,
  ON_AND_OFF_CPU,
  type Series,
  type Steps,
  type Timeline,
  WAIT_EVENT,
} from "../base/replies";
import { navigate } from "../base/state";
import { Chart, type ChartData, type Line } from "../widgets/chart";
import { GPU_COLOUR, LINE_COLOURS, lineColour } from "../widgets/palette";

const GPU_COLOURS = [2, 1, 3, 5, 4, 6, 7, 0].map(lineColour);

export interface TimelineData {
  range: Range;
  timeline: Timeline;
  event: string;
  gpus: Series[];
  marked?: Range;
}

export function pickRange(range: Range): void {
  navigate({ ...fixedRange(range), pick: "" });
}

/** The mean of these series in each step. */
export function meanOverSteps(group: Series[], { start, step, covered }: Steps): (number | null)[] {
  const steps = covered.map(() => ({ sum: 0, count: 0 }));
  for (const { points } of group)
    for (const [time, value] of points) {
      const into = steps[Math.round((time - start) / step)];
      if (!into || value === null) continue;
      into.sum += value;
      into.count++;
    }
  // Readings may be further apart than steps. One then holds for a second.
  const reach = Math.ceil(1e9 / step);
  return steps.map((_, i) => {
    const latest = steps
      .slice(Math.max(i + 1 - reach, 0), i + 1)
      .filter((each) => each.count)
      .at(-1);
    return latest ? latest.sum / latest.count : null;
  });
}

/** With more GPUs than colours, one line shows their mean. */
function gpuLines(gpus: Series[], steps: Steps): Line[] {
  if (gpus.length > GPU_COLOURS.length)
    return [
      {
        label: `Mean of ${gpus.length} GPUs`,
        colour: GPU_COLOUR,
        values: meanOverSteps(gpus, steps),
      },
    ];
  const oneHost = new Set(gpus.map((gpu) => gpu.labels.host)).size === 1;
  return gpus
    .map((gpu) => ({
      label: `${oneHost ? "" : (gpu.labels.host ?? "")} GPU ${gpu.labels.gpu ?? ""}`.trim(),
      values: meanOverSteps([gpu], steps),
    }))
    .sort((a, b) => byName(a.label, b.label))
    .map((line, i) => ({ ...line, colour: GPU_COLOURS[i] ?? GPU_COLOUR }));
}

/** One event as a chart, with its title and its mean. */
export function eventChart(timeline: Timeline, range: Range, name: string, colour: string) {
  const wanted = name === ON_AND_OFF_CPU ? WAIT_EVENT : name;
  const event = timeline.events.find((each) => each.name === wanted);
  const rate = rateOf(event?.name ?? "", event?.unit ?? "");
  const weights = event?.weights ?? [];
  const data: ChartData = {
    range,
    start: timeline.start / NS_PER_MS,
    step: timeline.step / NS_PER_MS,
    lines: [{ label: rate.title, colour, values: ratesIn(timeline, range, weights, rate) }],
    top: 0.1,
    format: short,
    unit: rate.unit,
  };
  return { data, rate, average: meanRate(timeline, sum(weights), rate) };
}

function track(name: string) {
  const title = el("h2", { id: `${name}-title` });
  const reading = el("div", { id: `${name}-reading`, className: "reading" });
  const chart = new Chart(`${name}-chart`, pickRange);
  const root = el(
    "div",
    { id: `${name}-track`, className: "track" },
    el("div", "", title, reading),
    chart.root,
  );
  chart.root.ariaLabel = "Drag to select a time range";
  chart.root.role = "img";
  return { title, reading, chart, root };
}

export class TimelineCard {
  private data: TimelineData | null = null;
  private readonly event = track("event");
  private readonly gpu = track("gpu");

  constructor() {
    part("timeline").append(this.event.root, this.gpu.root);
  }

  show(data: TimelineData | null): void {
    this.data = data?.timeline.covered.some(Boolean) ? data : null;
    this.draw();
  }

  draw(): void {
    part("timeline").hidden = !this.data;
    if (!this.data) return;
    const { range, timeline, gpus, event, marked } = this.data;
    const { data, rate, average } = eventChart(timeline, range, event, LINE_COLOURS[0]);
    this.gpu.root.hidden = !gpus.length;
    part("timeline").classList.toggle("double", gpus.length > 0);
    this.event.title.textContent = rate.title;
    fill(this.event.reading, el("strong", "", figure(average)), ` ${rate.unit} on average`);
    this.event.chart.show({ ...data, marked, noTimes: gpus.length > 0 });
    if (!gpus.length) return;
    const format = (value: number) => `${Math.round(value)}%`;
    const busy = mean(meanOverSteps(gpus, timeline)) ?? 0;
    this.gpu.title.textContent = "GPU";
    fill(
      this.gpu.reading,
      el("strong", "", format(busy)),
      ` busy, of ${count(gpus.length, "GPUs")}`,
    );
    this.gpu.chart.show({
      ...data,
      marked,
      lines: gpuLines(gpus, timeline),
      top: 100,
      format,
      unit: "",
    });
  }
}
