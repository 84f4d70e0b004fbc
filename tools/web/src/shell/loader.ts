// Loads what the URL asks for, and keeps it fresh.
import { explain, forgetReplies, get, statusOf } from "../base/api";
import { el, fill, part, setText } from "../base/dom";
import { count, duration } from "../base/format";
import { MINUTE, SECOND } from "../base/range";
import { NS_PER_MS, type Pause, type Status, WAIT_EVENT } from "../base/replies";
import { checkSession, session } from "../base/session";
import { type Change, link, navigate, onNavigate, readState, type State } from "../base/state";
import { hideTooltip, isTooltipShown } from "../widgets/tooltip";
import { Controls } from "./controls";
import { offerDownloads } from "./downloads";
import { explainEmpty, explainNoSnapshots } from "./empty";
import { type Message, showBusy, showLine, showMessage } from "./message";
import { showQuality, whatWasLost } from "./quality";
import { TimelineCard } from "./timeline";
import { findNamed, Query, type View } from "./view";

const POLL_PERIOD = SECOND;
const LIVE_PERIOD = 5 * SECOND;
const LIVE_DUTY = 20; // A refresh waits this many times as long as the last query took.
const LONGEST_PAUSE = 10 * MINUTE; // A query seems to take hours if the computer slept through it.
const PRESS_PERIOD = 50;
const BACKFILL_MARGIN = MINUTE;

type Why = "asked" | "polled";

function showPauses(pauses: Pause[], state: State): void {
  const [first] = pauses;
  part("paused").hidden = !first || state.view === "nodes";
  if (!first) return;
  const where = pauses.some((pause) => !pause.select) ? "every node" : count(first.nodes, "nodes");
  const text =
    pauses.length > 1
      ? `${pauses.length} pauses are in force.`
      : `Profiling is paused on ${where}: ${first.reason}`;
  fill(part("paused"), el("span", "", text), link("", { view: "nodes" }, "See the nodes"));
}

/** A fixed range is followed only while snapshots for it may still be on their way. */
function mayChange({ state, status, range }: Query): boolean {
  return !state.name && (!state.until || range.until > status.now / NS_PER_MS - BACKFILL_MARGIN);
}

/** A click is lost if what was pressed is replaced before the release. */
async function released(signal: AbortSignal): Promise<void> {
  while (!signal.aborted && document.querySelector("main :active"))
    await new Promise((resume) => setTimeout(resume, PRESS_PERIOD));
}

export class Loader {
  private readonly timeline = new TimelineCard();
  private readonly controls = new Controls((change) => {
    this.refresh(change);
  });
  private loading = new AbortController();
  private poller = 0;
  /** The part of the state that the latest load was for. */
  private key = "";
  /** What is on the page, and the state of the store that it came from. */
  private shown: { view: View; version: string } | null = null;

  /** What the view on the page has to do without. */
  private began = 0;
  private leftOut = "";

  constructor(private readonly viewOf: (state: State) => View) {
    onNavigate(() => {
      this.follow();
    });
    this.follow();
  }

  /** Asks again, even if the state stays the same. */
  refresh(change: Change = {}): void {
    forgetReplies();
    this.key = "";
    navigate(change);
  }

  draw(): void {
    this.timeline.draw();
    if (!part("view").hidden) this.shown?.view.draw();
  }

  private follow(): void {
    const state = readState();
    const view = this.viewOf(state);
    const key = JSON.stringify([state, view.title], (name, value: unknown) =>
      view.drawn.includes(name as keyof State) ? undefined : value,
    );
    if (key !== this.key) {
      this.controls.follow(state, view.controls);
      void this.load("asked");
    } else if (view === this.shown?.view && !part("view").hidden) {
      view.draw();
    }
    this.key = key;
    this.showLive(state);
  }

  private showLive(state: State): void {
    part("live").classList.toggle("paused", Boolean(state.zoom));
    setText(part("live"), state.zoom ? "Paused while zoomed" : "Live");
  }

  private showFreshness(state: State, status: Status, view: View): void {
    const age = status.now - status.last;
    const follows = !state.until && !state.name && status.last > 0;
    part("live").hidden = !follows && !view.isLive;
    part("age").hidden = !follows || age < BACKFILL_MARGIN * NS_PER_MS;
    setText(part("age"), `No new data for ${duration(age)}`);
    setText(part("version"), `perfsnap ${status.version}`);
  }

  private showInstead(message: Message): void {
    this.shown = null;
    this.leftOut = "";
    this.timeline.show(null);
    hideTooltip();
    showQuality();
    offerDownloads(null);
    showMessage(message);
  }

  private async run(view: View, query: Query, why: Why): Promise<void> {
    const { state, range, signal } = query;
    const asked = view.load(query);
    asked.catch(() => undefined); // It is awaited last, unless another fails first.
    const wantsGpus = view.hasTimeline ?? view.controls.includes("filters");
    const [timeline, gpus] = await Promise.all([
      view.controls.includes("event") || view.hasTimeline ? query.timeline() : null,
      // A fleet can have more readings than one query may hold, and the rest is still of use.
      wantsGpus ? query.gpus().catch((failure: unknown) => explain(failure)) : [],
    ]);
    signal.throwIfAborted();
    // Listed before the view comes, so that an event which this range lacks can be changed.
    const events =
      timeline?.events.filter((each) => each.weights.some(Boolean)).map((each) => each.name) ?? [];
    const usual = events.find((each) => each !== WAIT_EVENT) ?? "";
    this.controls.showEvents(events, state.event || usual);
    this.controls.showGpus(gpus.length > 0);
    const result = await asked;
    const answered = performance.now();
    if (why === "polled") await released(signal);
    this.began += performance.now() - answered; // The user's time is not the query's.
    signal.throwIfAborted();

    const event = Object.values(result.quality ?? {})[0]?.event ?? usual;
    this.controls.showEvents(events, state.event || event);
    this.leftOut = typeof gpus === "string" ? `The GPUs' timeline is left out: ${gpus}` : "";
    const {
      marked,
      empty,
      source,
      downloads = { route: "profile", parameters: query.stacks },
    } = result;
    const readings = typeof gpus === "string" ? [] : gpus;
    this.timeline.show(
      timeline && view.hasTimeline ? { range, timeline, event, gpus: readings, marked } : null,
    );
    hideTooltip();
    // What was lost may be why there is nothing.
    const isLossy = Object.values(result.quality ?? {}).some((each) => whatWasLost(each).length);
    showQuality(empty && !isLossy ? undefined : result.quality);
    offerDownloads(empty ? null : { downloads, source });
    showMessage(
      empty === true
        ? explainEmpty(query, timeline?.covered.some(Boolean) ?? false)
        : empty || null,
    );
    if (view.root.parentNode !== part("view")) {
      fill(part("view"), view.root);
      part("main").scrollTop = 0;
    }
    if (!empty) view.draw();
  }

  /** Returns whether trying again later could help. */
  private showFailure(failure: unknown, keepPage: boolean): boolean {
    const status = statusOf(failure) ?? 400;
    const text = explain(failure);
    const passing = status === 0 || status === 429 || status >= 500;
    part("live").hidden = true;
    if (keepPage && passing && this.shown) {
      showLine("warning", `This may be out of date. ${text}`);
    } else if (status === 401 || (status === 403 && !session.read && session.sign_in)) {
      this.showInstead({
        title: "Sign in",
        text: `${session.signed_in ? "That token may not read. " : ""}This collector needs a token that may read.`,
        signedIn: () => {
          this.refresh();
        },
      });
      part("query").hidden = true;
    } else {
      const title = passing ? "Cannot load this view" : "Cannot run this query";
      this.showInstead({
        title,
        text: passing ? `${text}\nThis page keeps trying.` : text,
        error: true,
      });
    }
    return passing;
  }

  /** Returns whether the answer may change. */
  private async fetchAndShow(why: Why, signal: AbortSignal): Promise<boolean> {
    const state = readState();
    const view = this.viewOf(state);
    const [status, pauses] = await Promise.all([
      checkSession(signal).then(() => get("status", {}, signal)),
      // If this fails, so does the status, which says why.
      get("pauses", {}, signal).catch(() => null),
    ]);
    signal.throwIfAborted();
    const full = status.full
      ? "The collector's disk is full, so it is taking no new snapshots."
      : "";
    showLine("warning", full || (why === "polled" ? this.leftOut : ""));
    showPauses(pauses?.pauses ?? [], state);
    const named = state.name && view.controls.length ? await findNamed(state.name, signal) : null;
    showLine("reason", named?.reason ?? "");
    if (!status.last && !named && !view.isLive) {
      this.showInstead(explainNoSnapshots());
      return true;
    }
    const query = new Query(view, state, status, named, signal);
    const version = `${status.snapshots} ${status.first} ${status.last}`;
    if (why === "asked" || view.isLive || version !== this.shown?.version) {
      this.controls.showQuery(query);
      await this.run(view, query, why);
      this.shown = { view, version };
      showLine("warning", full || this.leftOut);
    }
    this.showFreshness(state, status, view);
    return view.isLive ?? mayChange(query);
  }

  private async load(why: Why): Promise<void> {
    clearTimeout(this.poller);
    this.loading.abort();
    const { signal } = (this.loading = new AbortController());
    this.began = performance.now();
    let again: boolean;
    showBusy(why === "asked");
    try {
      again = await this.fetchAndShow(why, signal);
    } catch (failure) {
      if (signal.aborted) return;
      again = this.showFailure(failure, why === "polled");
    }
    if (signal.aborted) return;
    showBusy(false);
    part("sign-out").hidden = !session.signed_in;
    const period = part("view").hidden ? POLL_PERIOD : LIVE_PERIOD;
    const pause = this.shown ? (performance.now() - this.began) * LIVE_DUTY : 0;
    if (again) this.pollAfter(Math.min(Math.max(period, pause), LONGEST_PAUSE));
  }

  private pollAfter(delay: number): void {
    this.poller = setTimeout(() => {
      // New data would move what the user is looking at closely.
      const isInUse =
        isTooltipShown() ||
        (readState().zoom && !part("view").hidden) ||
        document.querySelector("main :active, main :popover-open") ||
        getSelection()?.type === "Range";
      if (document.hidden || isInUse) {
        this.pollAfter(POLL_PERIOD);
        return;
      }
      forgetReplies();
      void this.load("polled");
    }, delay);
  }
}
