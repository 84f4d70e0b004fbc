// Numbers and times for people.
import { length, type Range, SECOND } from "./range";
import { NS_PER_MS } from "./replies";

type Scales = [name: string, size: number][];

const TIMES: Scales = [
  ["d", 8.64e13],
  ["h", 3.6e12],
  ["min", 6e10],
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
];
const SIZES: Scales = [
  ["TiB", 2 ** 40],
  ["GiB", 2 ** 30],
  ["MiB", 2 ** 20],
  ["KiB", 2 ** 10],
];
const ENERGIES: Scales = [
  ["GJ", 1e9],
  ["MJ", 1e6],
  ["kJ", 1e3],
];
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" } as const;
const DATE = { month: "short", day: "numeric" } as const;

const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const dateAndTime = new Intl.DateTimeFormat(undefined, { ...DATE, ...CLOCK });
const withYear = new Intl.DateTimeFormat(undefined, { year: "numeric", ...DATE, ...CLOCK });
const exactTime = new Intl.DateTimeFormat(undefined, {
  ...DATE,
  ...CLOCK,
  fractionalSecondDigits: 3,
});

function scaled(value: number, scales: Scales, least: string): string {
  const [name, size] = scales.find((scale) => Math.abs(value) >= scale[1]) ?? [least, 1];
  return `${short(value / size)} ${name}`;
}

export function count(value: number, noun: string): string {
  return `${whole.format(value)} ${value === 1 ? noun.replace(/s$/, "") : noun}`;
}

export function short(value: number): string {
  return rounded.format(value);
}

/** With as many decimals as its neighbours in a column are likely to have. */
export function figure(value: number): string {
  if (value >= 1e4 || !value) return short(value);
  if (value < 0.01) return value < 0.001 ? "<0.001" : value.toFixed(3);
  return value >= 100 ? whole.format(Math.round(value)) : value.toFixed(value >= 10 ? 1 : 2);
}

export function duration(ns: number): string {
  return ns ? scaled(ns, TIMES, "ns") : "0 s";
}

export function bytes(value: number): string {
  return scaled(value, SIZES, "B");
}

export function energy(joules: number): string {
  return scaled(joules, ENERGIES, "J");
}

export function weight(value: number, unit: string): string {
  if (unit === "nanoseconds") return duration(value);
  return unit === "bytes" ? bytes(value) : `${short(value)} ${unit === "count" ? "events" : unit}`;
}

export function percent(part: number, all: number): string {
  const value = all ? (100 * part) / all : 0;
  return value > 0 && value < 0.1 ? "<0.1%" : `${Number(value.toFixed(1))}%`;
}

export function signed(value: number, format: (size: number) => string): string {
  const size = format(Math.abs(value));
  if (size.startsWith("<")) return `≈${format(0)}`;
  return (value > 0 ? "+" : value < 0 ? "−" : "") + size;
}

/** How much larger `after` is, as in "+15%". */
export function growth(before: number, after: number): string {
  if (!before || !after) return before === after ? "0%" : after ? "new" : "gone";
  if (after >= 3 * before) return `×${short(after / before)}`;
  return signed(after - before, (size) => percent(size, before));
}

export function moment(ms: number, exact = false): string {
  return (exact ? exactTime : dateAndTime).format(ms);
}

/** For what is kept for good. */
export function momentWithYear(ms: number): string {
  return withYear.format(ms);
}

export function ago(ns: number, now: number): string {
  return now - ns < SECOND * NS_PER_MS
    ? "just now"
    : `${duration(now - ns).replace(/\.\d+/, "")} ago`;
}

export function span(range: Range): string {
  const exact =
    length(range) < 10 * SECOND && Boolean(range.since % SECOND || range.until % SECOND);
  return (exact ? exactTime : dateAndTime).formatRange(
    range.since,
    Math.max(range.since, range.until),
  );
}

/** For an axis whose ticks are `step` milliseconds apart. */
export function tickLabel(time: number, step: number): string {
  const midnight = inputTime(time).endsWith("T00:00:00");
  if (step >= 3.6e6 && midnight) return new Date(time).toLocaleString(undefined, DATE);
  return new Date(time).toLocaleString(undefined, {
    ...CLOCK,
    ...(step >= 6e4 && { second: undefined }),
    ...(step < 1000 && { fractionalSecondDigits: step % 100 ? 3 : 1 }),
  });
}

/** In local time, as a datetime-local input takes it. */
export function inputTime(ms: number): string {
  return new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

export function byName(a: string, b: string): number {
  return collator.compare(a, b);
}

const collator = new Intl.Collator("en", { numeric: true });
