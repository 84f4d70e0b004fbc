// Numbers and times for people.
import type { Range } from "./state";

const SCALES: [string, number][] = [
  ["d", 8.64e13],
  ["h", 3.6e12],
  ["min", 6e10],
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
];

const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const dateAndTime = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

export function count(value: number, noun: string): string {
  return `${whole.format(value)} ${value === 1 ? noun.replace(/s$/, "") : noun}`;
}

export function short(value: number): string {
  return rounded.format(value);
}

export function duration(ns: number): string {
  const [name, scale] = SCALES.find(([, size]) => Math.abs(ns) >= size) ?? ["ns", 1];
  return ns ? `${short(ns / scale)} ${name}` : "0 s";
}

export function weight(value: number, unit: string): string {
  return unit === "nanoseconds"
    ? duration(value)
    : `${short(value)} ${unit === "count" ? "events" : unit}`;
}

export function percent(part: number, all: number): string {
  const value = all ? (100 * part) / all : 0;
  return value > 0 && value < 0.1 ? "<0.1%" : `${Number(value.toFixed(1))}%`;
}

export function moment(ms: number): string {
  return dateAndTime.format(ms);
}

export function span({ since, until }: Range): string {
  return dateAndTime.formatRange(since, Math.max(since, until));
}

/** In local time, as a datetime-local input takes it. */
export function inputTime(ms: number): string {
  return new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
