// Loads what the URL asks for, and keeps it fresh.
import {
  ApiError,
  download,
  get,
  hasToken,
  NS_PER_MS,
  type Parameters,
  setToken,
  type Status,
  WAIT_EVENT,
} from "./api";
import { Controls } from "./controls";
import { find, part } from "./dom";
import { duration, span } from "./format";
import { type Message, showBusy, showMessage, showWarning } from "./message";
import { NamedList } from "./named";
import { ProfileCard } from "./profile";
import {
  changeState,
  fixedRange,
  queryKey,
  type Range,
  readState,
  resolveRange,
  type State,
} from "./state";
import { startTheme } from "./theme";
import { stepFor, TimelineCard } from "./timeline";
import { showWorkloads } from "./workloads";

const POLL_PERIOD = 1000;
const LIVE_PERIOD = 5000;
const LIVE_DUTY = 20; // A refresh waits this many times as long as the last query took.
const BACKFILL_MARGIN = 60_000;

const profile = new ProfileCard();
const timeline = new TimelineCard((range) => {
  navigate(fixedRange(range));
});
const controls = new Controls(navigate);
const named = new NamedList(navigate);

let loading = new AbortController();
let poller = 0;
/** What is on the page: its query, and the state of the store that it came from. */
let shown: { key: string; version: string; parameters: Parameters } | null = null;

function navigate(change: Partial<State>): void {
  changeState(change);
  controls.followUrl();
  void load("asked");
}

function showInstead(message: Message): void {
  profile.hide();
  showMessage(message);
}

function explainEmpty(state: State, status: Status, range: Range, covered: boolean): Message {
  const held = {
    since: Math.floor(status.first / NS_PER_MS),
    until: Math.ceil(status.last / NS_PER_MS),
  };
  const follows = state.until ? "" : "\nThis page refreshes by itself.";
  if (covered && state.gpu && !state.min_wait && !state.while_waiting_in)
    return {
      title: `No samples while a GPU was ${state.gpu}`,
      text: `No job${state.select && " that matches"} ran while its GPU was ${state.gpu}.${follows}`,
    };
  if (covered && (state.min_wait || state.while_waiting_in))
    return {
      title: "No waits match",
      text: state.while_waiting_in
        ? `No other thread was recorded during the waits in ${state.while_waiting_in}.${follows}`
        : `No wait lasted ${state.min_wait}.${follows}`,
    };
  if (state.select && (state.name || (held.since < range.until && held.until > range.since)))
    return {
      title: "No samples match",
      text: `Nothing in this time range matches ${state.select}${follows}`,
      action: {
        label: "Clear the selector",
        run: () => {
          navigate({ select: "" });
        },
      },
    };
  if (covered)
    return {
      title: "No samples in this time range",
      text: `It was recorded, but nothing was running.${follows}`,
    };
  if (state.name)
    return { title: "No data in this time range", text: `${state.name} is from another time.` };
  const latest = { since: Math.max(held.since, held.until - 900_000), until: held.until };
  return {
    title: "No data in this time range",
    text: `The collector has data from ${span(held)}.${follows}`,
    action: {
      label: "Show the latest data",
      run: () => {
        navigate(fixedRange(latest));
      },
    },
  };
}

async function query(state: State, status: Status, signal: AbortSignal): Promise<Parameters> {
  const range = resolveRange(state, status);
  controls.showRange(range);
  const { name, select, gpu, gpu_threshold } = state;
  const view = { ...fixedRange(range), name, select, gpu, gpu_threshold };
  const step = `${stepFor(range)}ms`;
  const waits = { min_wait: state.min_wait, while_waiting_in: state.while_waiting_in };
  const parameters = { ...view, ...waits, event: state.event, group_by: state.group_by };
  const asked = get("flamegraph", parameters, signal);
  asked.catch(() => undefined); // It is awaited last, unless another fails first.
  const [rates, counters] = await Promise.all([
    get("timeline", { ...view, ...waits, step }, signal),
    get("series", { ...view, step, counter: "gpu_utilization" }, signal),
  ]);
  // Listed before the graph comes, so that an event which this range lacks can be changed.
  const events = rates.events
    .filter((event) => event.weights.some(Boolean))
    .map((event) => event.name);
  controls.showEvents(events, state.event || (events.find((each) => each !== WAIT_EVENT) ?? ""));
  controls.showGpus(counters.series.length > 0);
  const graph = await asked;
  signal.throwIfAborted();

  controls.showEvents(events, state.event || graph.event);
  timeline.show({ range, timeline: rates, event: graph.event, gpus: counters.series });
  showWorkloads(graph, navigate);
  if (graph.samples) {
    showMessage(null);
    profile.show(graph);
  } else {
    showInstead(explainEmpty(state, status, range, rates.covered.some(Boolean)));
  }
  return parameters;
}

/** Returns whether trying again later could help. */
function showFailure(failure: unknown, keepPage: boolean): boolean {
  const status = failure instanceof ApiError ? failure.status : 400;
  const text = failure instanceof Error ? failure.message : String(failure);
  const passing = status === 0 || status === 429 || status >= 500;
  part("live").hidden = true;
  if (keepPage && passing && shown) {
    showWarning(`This may be out of date. ${text}`);
    return true;
  }
  shown = null;
  timeline.show(null);
  part("workloads").hidden = true;
  if (status === 401)
    showInstead({
      title: hasToken() ? "That token was refused" : "This collector needs a token",
      text: "Enter the contents of the collector's --token-file.",
      error: hasToken(),
      signIn: true,
    });
  else if (passing)
    showInstead({
      title: "Cannot load the profile",
      text: `${text}\nThis page keeps trying.`,
      error: true,
    });
  else showInstead({ title: "Cannot run this query", text, error: true });
  return passing;
}

/** A fixed range is followed only while snapshots for it may still be on their way. */
function mayChange(state: State, status: Status): boolean {
  return (
    !state.until || resolveRange(state, status).until > status.now / NS_PER_MS - BACKFILL_MARGIN
  );
}

function showFreshness(state: State, status: Status): void {
  const age = status.now - status.last;
  part("live").hidden = Boolean(state.until);
  part("age").hidden = Boolean(state.until) || age < BACKFILL_MARGIN * NS_PER_MS;
  part("age").textContent = `No new data for ${duration(age)}`;
}

async function load(why: "asked" | "polled"): Promise<void> {
  clearTimeout(poller);
  loading.abort();
  const { signal } = (loading = new AbortController());
  const state = readState();
  const began = performance.now();
  let again: boolean;
  showBusy(why === "asked");
  try {
    const status = await get("status", {}, signal);
    const version = `${status.snapshots} ${status.first} ${status.last}`;
    showWarning(
      status.full ? "The collector's disk is full, so it is taking no new snapshots." : "",
    );
    await named.update(state, status, why === "asked", signal);
    if (!status.last && !state.name) {
      timeline.show(null);
      showInstead({
        title: "Waiting for the first snapshot",
        text: "This page refreshes by itself. An agent sends a snapshot every 10 seconds.\nIf none is running yet, start one:",
        command: `sudo perfsnap-agent --collector ${new URL(".", location.href).href}${hasToken() ? " --token-file FILE" : ""}`,
        waiting: true,
      });
    } else if (why === "asked" || version !== shown?.version) {
      shown = { key: queryKey(state), version, parameters: await query(state, status, signal) };
    }
    again = (!status.last && !state.name) || mayChange(state, status);
    showFreshness(state, status);
  } catch (failure) {
    if (signal.aborted) return;
    again = showFailure(failure, why === "polled");
  }
  if (signal.aborted) return;
  showBusy(false);
  const period = part("profile").hidden ? POLL_PERIOD : LIVE_PERIOD;
  if (again) pollAfter(Math.max(period, shown ? (performance.now() - began) * LIVE_DUTY : 0));
}

function pollAfter(delay: number): void {
  poller = setTimeout(() => {
    if (document.hidden || profile.isInUse || timeline.isInUse) pollAfter(POLL_PERIOD);
    else void load("polled");
  }, delay);
}

const formats = find("download", HTMLSelectElement);
formats.addEventListener("change", () => {
  download({ ...shown?.parameters, format: formats.value }).catch((failure: unknown) => {
    showWarning(`The download failed: ${failure instanceof Error ? failure.message : ""}`);
  });
  formats.value = "";
});

part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const box = find("token", HTMLInputElement);
  setToken(box.value);
  box.value = "";
  void load("asked");
});

addEventListener("popstate", () => {
  controls.followUrl();
  profile.followUrl();
  // A query for the page that was left may still be under way.
  if (queryKey(readState()) !== shown?.key || !part("progress").hidden) void load("asked");
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  part("search").focus();
});

startTheme(part("theme"), () => {
  profile.draw();
  timeline.draw();
});
void load("asked");
