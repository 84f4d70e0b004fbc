// What the page shows. All of it lives in the URL, so links and the Back button work.
import { type Child, el } from "./dom";

/** What is asked. It stays when the view changes. */
const QUESTION = {
  view: "overview",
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
  no_inline: "",
};
/** What belongs to one view, and is dropped with it. */
const DETAILS = {
  by: "",
  inverted: "",
  function: "",
  before: "",
  before_select: "",
  after: "",
  after_select: "",
  per: "",
  absolute: "",
  pick: "",
  sort: "",
  search: "",
  zoom: "",
};
const DEFAULTS = { ...QUESTION, ...DETAILS };

export type State = typeof DEFAULTS;
export type Change = Partial<State>;

const KEYS = Object.keys(DEFAULTS) as (keyof State)[];
const SWITCHES = ["no_inline", "inverted", "absolute"] as const;
const TYPING_DELAY = 200; // Browsers limit how often the history may change.
const listeners: (() => void)[] = [];

export function readState(): State {
  const query = new URLSearchParams(location.search);
  const state = { ...DEFAULTS };
  for (const key of KEYS) state[key] = query.get(key) || DEFAULTS[key];
  for (const key of SWITCHES) if (["false", "0"].includes(state[key])) state[key] = "";
  return state;
}

function urlFor(change: Change): string {
  const now = readState();
  const leaving = change.view !== undefined && change.view !== now.view;
  const state = { ...now, ...(leaving && DETAILS), ...change };
  const url = new URL(location.href);
  url.search = "";
  for (const key of KEYS)
    if (state[key] && state[key] !== DEFAULTS[key]) url.searchParams.set(key, state[key]);
  url.search = url.search.replaceAll("%3A", ":").replaceAll("%2F", "/").replaceAll("%2C", ",");
  return url.href;
}

export function navigate(change: Change, how: "push" | "replace" = "push"): void {
  const url = urlFor(change);
  if (url !== urlFor({})) history[`${how}State`](null, "", url);
  for (const listener of listeners) listener();
}

/** Called after each navigate(), and after Back and Forward. */
export function onNavigate(listener: () => void): void {
  listeners.push(listener);
  addEventListener("popstate", listener);
}

/** A real link, so that it can be copied or opened in another tab. */
export function link(
  properties: string | Partial<HTMLAnchorElement>,
  change: Change | (() => Change),
  ...children: Child[]
): HTMLAnchorElement {
  const made = el("a", properties, ...children);
  const wanted = () => (typeof change === "function" ? change() : change);
  const update = () => (made.href = urlFor(wanted()));
  update();
  for (const nearing of ["pointerenter", "focus"]) made.addEventListener(nearing, update);
  made.addEventListener("click", (event) => {
    update();
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(wanted());
  });
  return made;
}

/** Ties a field to `search`. Returns what brings the field up to date with the URL. */
export function bindSearch(field: HTMLInputElement): () => void {
  let timer = 0;
  const send = () => {
    clearTimeout(timer);
    timer = 0;
    if (field.isConnected) navigate({ search: field.value }, "replace");
  };
  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(send, TYPING_DELAY);
  });
  field.addEventListener("blur", () => {
    if (timer) send();
  });
  return () => {
    if (!timer) field.value = readState().search;
  };
}
