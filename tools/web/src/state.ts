// What the page shows. All of it lives in the URL, so links and the Back button work.
import { NS_PER_MS, type Status } from "./api";

const DEFAULTS = {
  since: "15m",
  until: "",
  name: "",
  select: "",
  event: "",
  group_by: "",
  min_wait: "",
  while_waiting_in: "",
  gpu: "",
  gpu_threshold: "",
  search: "",
  zoom: "",
};
const UNITS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 3.6e6, d: 8.64e7 };
const DELIVERY_LAG = 30_000; // Milliseconds that the newest data may trail the clock by.

export type State = typeof DEFAULTS;

/** Unix milliseconds, half open. */
export interface Range {
  since: number;
  until: number;
}

const KEYS = Object.keys(DEFAULTS) as (keyof State)[];

export function readState(): State {
  const query = new URLSearchParams(location.search);
  const state = { ...DEFAULTS };
  for (const key of KEYS) state[key] = query.get(key) || DEFAULTS[key];
  return state;
}

export function changeState(change: Partial<State>, how: "push" | "replace" = "push"): void {
  const state = { ...readState(), ...change };
  const url = new URL(location.href);
  url.search = "";
  for (const key of KEYS) if (state[key] !== DEFAULTS[key]) url.searchParams.set(key, state[key]);
  if (url.href !== location.href) history[`${how}State`](null, "", url);
}

/** The parts that need a new query when they change. */
export function queryKey(state: State): string {
  return JSON.stringify({ ...state, search: "", zoom: "" });
}

export function fixedRange(range: Range): Pick<State, "since" | "until"> {
  return { since: new Date(range.since).toISOString(), until: new Date(range.until).toISOString() };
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
  return Math.max(time, 0);
}

/** Goes by the collector's clock. A range that runs up to now is trimmed to where there is data. */
export function resolveRange(state: State, status: Status): Range {
  const now = Math.ceil(status.now / NS_PER_MS);
  const since = parseTime(state.since, now);
  if (state.until) return { since, until: parseTime(state.until, now) };
  const first = Math.floor(status.first / NS_PER_MS);
  const last = Math.ceil(status.last / NS_PER_MS);
  const until = last > since && Math.abs(now - last) < DELIVERY_LAG ? last : now;
  return { since: first < until ? Math.max(since, first) : since, until };
}
