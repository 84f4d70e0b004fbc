// Ranges of time, and how the URL spells them.
import { NS_PER_MS, type Status } from "./replies";
import type { State } from "./state";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY };
const DELIVERY_LAG = 30 * SECOND; // That the newest data may trail the clock by.
const ROLLUP = 2 * MINUTE; // Ranges that end on its multiples are the cheapest to answer.
const MOST_STEPS = 240;
// From 10 s on, these are the steps that rollups can answer.
const STEPS = [0.1, 0.25, 0.5, 1, 2, 10, 30, 60, 120, 300, 600, 1800, 3600].map((s) => s * SECOND);

/** Unix milliseconds, half open. */
export interface Range {
  since: number;
  until: number;
}

export function length({ since, until }: Range): number {
  return until - since;
}

export function shifted({ since, until }: Range, by: number): Range {
  return { since: since + by, until: until + by };
}

/** The whole milliseconds that hold these nanoseconds. */
export function rangeOf(start: number, end: number): Range {
  // A double rounds such a time by up to 128 ns.
  const slack = 0.001;
  return {
    since: Math.floor(start / NS_PER_MS + slack),
    until: Math.ceil(end / NS_PER_MS - slack),
  };
}

export function fixedRange(range: Range): Pick<State, "since" | "until"> {
  const spell = (time: number) => new Date(Math.max(time, 0)).toISOString().replace(".000Z", "Z");
  return { since: spell(range.since), until: spell(range.until) };
}

/** As one value: two times with a slash between. */
export function spellInterval(range: Range): string {
  const { since, until } = fixedRange(range);
  return `${since}/${until}`;
}

export function parseInterval(text: string): Range | null {
  const [since = NaN, until = NaN] = text
    .split("/")
    .map((end) => (/^\d{4}-/.test(end) ? Date.parse(end) : NaN));
  return since < until ? { since, until } : null;
}

/** Milliseconds, or NaN if it is not a duration. */
export function parseDuration(text: string): number {
  if (!/^(\d+(\.\d+)?(ms|[smhd]))+$/.test(text)) return NaN;
  let total = 0;
  for (const [, number, unit] of text.matchAll(/([\d.]+)([a-z]+)/g))
    total += Number(number) * (UNITS[unit ?? ""] ?? NaN);
  return total;
}

function parseTime(text: string, now: number): number {
  if (text === "now") return now;
  const time = /^\d{4}-/.test(text) ? Date.parse(text) : now - parseDuration(text);
  if (Number.isNaN(time))
    throw new RangeError(
      `"${text}" is neither a time such as 2026-01-31T09:30:00Z nor a duration such as 15m.`,
    );
  return Math.max(Math.round(time), 0);
}

/** A round number of milliseconds. */
export function stepFor(range: Range, most = MOST_STEPS): number {
  const least = length(range) / most;
  return STEPS.find((step) => step >= least) ?? Math.ceil(least / HOUR) * HOUR;
}

/** Moves the ends of a range that was picked by hand to round times, by at most a twentieth. */
export function tidy(range: Range): Range {
  const unit =
    [10 * MINUTE, ROLLUP, 10 * SECOND, SECOND].find((each) => length(range) >= 10 * each) ?? 1;
  const round = (time: number) => Math.round(time / unit) * unit;
  return { since: round(range.since), until: round(range.until) };
}

/**
 * Goes by the collector's clock. A range that runs up to now is trimmed to where there is data,
 * and a long one is fitted to the rollups.
 */
export function resolveRange(state: State, status: Status): Range {
  const now = Math.ceil(status.now / NS_PER_MS);
  let since = parseTime(state.since, now);
  if (state.until) return { since, until: parseTime(state.until, now) };
  const held = rangeOf(status.first, status.last);
  let until = held.until > since && Math.abs(now - held.until) < DELIVERY_LAG ? held.until : now;
  if (held.since < until) since = Math.max(since, held.since);
  if (until - since > 5 * ROLLUP) since -= since % ROLLUP;
  if (until - since > 25 * ROLLUP) until -= until % ROLLUP;
  return { since, until };
}
