// Turns an event's weights into rates, such as cores.
import { length, type Range } from "./range";
import { NS_PER_MS, ON_AND_OFF_CPU, type Steps, WAIT_EVENT } from "./replies";

export interface Rate {
  title: string;
  /** What a figure is in, as in "cores". */
  unit: string;
  /** Weight a nanosecond, times this, is the rate. */
  scale: number;
}

export function rateOf(event: string, unit: string): Rate {
  if (!event || /^(cpu|cpu-clock|task-clock)($|[:/])/.test(event))
    return { title: "CPU", unit: "cores", scale: 1 };
  if (event === WAIT_EVENT || event === ON_AND_OFF_CPU)
    return { title: "Waiting", unit: "threads", scale: 1 };
  if (unit === "nanoseconds") return { title: event, unit: "threads", scale: 1 };
  return { title: event, unit: `${unit === "count" ? "" : `${unit} `}a second`, scale: 1e9 };
}

export function sum(values: number[]): number {
  return values.reduce((a, b) => a + b, 0);
}

export function mean(values: (number | null)[]): number | null {
  const known = values.filter((value) => value !== null);
  return known.length ? sum(known) / known.length : null;
}

/** One for each step, and null where too little of it was recorded. */
export function ratesIn(
  steps: Steps,
  range: Range,
  weights: number[],
  rate: Rate,
): (number | null)[] {
  // In a sliver of a step, one sample would look like a spike.
  const least = Math.min(steps.step, 1e9, length(range) * NS_PER_MS) / 2;
  return steps.covered.map((covered, i) =>
    covered >= least ? (rate.scale * (weights[i] ?? 0)) / covered : null,
  );
}

/** Over the time that was recorded. */
export function meanRate(steps: Steps, weight: number, rate: Rate): number {
  return (rate.scale * weight) / (sum(steps.covered) || 1);
}
