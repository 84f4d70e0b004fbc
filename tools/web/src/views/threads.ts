// A lane for each thread: when it ran, when and how it waited, and when its cgroup was throttled.
import { get } from "../base/api";
import { colourKey, el, fill, penFor, setText } from "../base/dom";
import { count, duration, moment, percent } from "../base/format";
import { fixedRange, length, MINUTE, type Range, SECOND, tidy } from "../base/range";
import { sum } from "../base/rates";
import { NS_PER_MS, type OverTime, type Thread, type Threads, WAIT_EVENT } from "../base/replies";
import { withTerms } from "../base/selector";
import { link, readState } from "../base/state";
import { themeColour } from "../base/theme";
import { pickRange } from "../shell/timeline";
import type { Control, Query, Result, View } from "../shell/view";
import { bar, card } from "../widgets/card";
import { walkWithArrows } from "../widgets/menu";
import { paintRuler, RULER_HEIGHT } from "../widgets/ruler";
import { fact, hideTooltip, showTooltip } from "../widgets/tooltip";

const LANE = 22;
const MOST_THREADS = "100";
const LONGEST_UNSELECTED = 5 * MINUTE; // This view reads every snapshot of every host.
const LEAST_DRAG = 4;

/** From the bottom of a lane up. Each is also a colour of the style sheet. */
const STATES = {
  running: "Running",
  throttled: "Throttled",
  run_queue: "Waiting for a CPU",
  uninterruptible: "Uninterruptible",
  sleep: "Sleeping",
};
type ThreadState = keyof typeof STATES;

interface Lane {
  title: string;
  label: HTMLElement;
  parts: [ThreadState, OverTime][];
  /** A process's own lane, which shows only its cgroup's throttling. */
  isHead: boolean;
}

function partsOf({ running, waits }: Thread): Lane["parts"] {
  return (Object.keys(STATES) as ThreadState[]).flatMap((state) => {
    const part = state === "running" ? running : waits[state];
    return part?.total ? [[state, part]] : [];
  });
}

function lanesOf(reply: Threads, range: Range): Lane[] {
  const processes = new Map<string, Thread[]>();
  for (const thread of reply.threads) {
    const key = `${thread.pid} ${thread.host}`;
    processes.set(key, [...(processes.get(key) ?? []), thread]);
  }
  const recorded = sum(reply.covered);
  const label = (
    look: string,
    title: string,
    labels: Record<string, string>,
    event: string,
    ...texts: string[]
  ) => {
    const change = () => ({
      view: "flame",
      ...fixedRange(range),
      event,
      select: withTerms(readState().select, labels),
    });
    const [name = "", id = "", share = ""] = texts;
    return link(
      { className: `lane ${look}`, title },
      change,
      el("span", "", name),
      " ",
      el("span", "muted", id),
      " ",
      el("span", "end", share),
    );
  };
  return [...processes.values()].flatMap((threads) => {
    const [first] = threads;
    if (!first) return [];
    const { host, pid, process } = first;
    const own = { host, pid: String(pid) };
    const title = `${process}, pid ${pid}${host && ` on ${host}`}`;
    const throttled =
      reply.cgroups[threads.find((thread) => thread.cgroup !== null)?.cgroup ?? -1]?.throttled;
    const head: Lane = {
      title,
      label: label("head", title, own, "", process, host),
      parts: throttled ? [["throttled", throttled]] : [],
      isHead: true,
    };
    const lanes = threads.map((thread) => {
      const { tid, running } = thread;
      const title = `${thread.thread}, tid ${tid}`;
      const event = running.total ? "" : WAIT_EVENT;
      const texts = [thread.thread, String(tid), percent(running.total, recorded)];
      return {
        title,
        label: label("", title, { ...own, tid: String(tid) }, event, ...texts),
        parts: partsOf(thread),
        isHead: false,
      };
    });
    return [head, ...lanes];
  });
}

export class ThreadsView implements View {
  readonly title = "Threads";
  readonly controls: Control[] = ["range", "select"];
  readonly hasTimeline = true;
  readonly drawn: View["drawn"] = [];
  private data: { reply: Threads; range: Range; lanes: Lane[]; isCut: boolean } | null = null;
  private dragStart: number | null = null;
  private readonly summary = el("span", { id: "summary", className: "muted" });
  private readonly legend = el("span", { id: "legend", className: "muted end" });
  private readonly hint = el("div", "bar foot muted");
  private readonly labels = el("div", { id: "lanes" });
  private readonly ruler = el("canvas", "ruler");
  private readonly canvas = el("canvas", {
    id: "threads-canvas",
    role: "img",
    ariaLabel: "The threads over time. Drag to select a time range.",
  });
  private readonly band = el("div", { className: "band", hidden: true });
  private readonly plot = el("div", "plot", this.ruler, this.canvas, this.band);
  readonly root = el(
    "div",
    "view",
    card(
      "Threads",
      "grow",
      bar("Threads", this.summary, this.legend),
      el("div", "lanes", this.labels, this.plot),
      this.hint,
    ),
  );

  constructor() {
    const { canvas } = this;
    new ResizeObserver(() => {
      this.paint();
    }).observe(this.plot);
    walkWithArrows(this.labels, "a");
    canvas.addEventListener("pointerdown", (event) => {
      this.dragStart = event.button ? null : event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      this.point(event);
    });
    canvas.addEventListener("pointerleave", hideTooltip);
    for (const ending of ["pointerup", "pointercancel"] as const)
      canvas.addEventListener(ending, (event) => {
        const from = this.dragStart ?? event.offsetX;
        const [since, until] = [from, event.offsetX]
          .map((x) => this.timeAt(x))
          .sort((a, b) => a - b) as [number, number];
        this.dragStart = null;
        this.band.hidden = true;
        if (ending === "pointerup" && Math.abs(event.offsetX - from) >= LEAST_DRAG)
          pickRange(tidy({ since: Math.floor(since), until: Math.ceil(until) }));
      });
  }

  async load({ state, scope, range: whole, signal }: Query): Promise<Result> {
    const isCut = !state.select && !state.name && length(whole) > LONGEST_UNSELECTED;
    const range = isCut ? { since: whole.until - LONGEST_UNSELECTED, until: whole.until } : whole;
    const within = { ...scope, ...fixedRange(range) };
    const parameters = { ...within, limit: MOST_THREADS };
    const reply = await get("threads", parameters, signal);
    this.data = { reply, range, isCut, lanes: lanesOf(reply, range) };
    return {
      quality: { "": reply },
      empty: !reply.threads.length && !isCut,
      marked: isCut ? range : undefined,
      downloads: { route: "profile", parameters: within },
      source: ["threads", parameters],
    };
  }

  draw(): void {
    if (!this.data) return;
    const { reply, lanes, isCut } = this.data;
    const shown = count(reply.threads.length, "threads");
    const busiest = reply.more_threads
      ? `The busiest ${reply.threads.length} of ${count(reply.threads.length + reply.more_threads, "threads")}`
      : shown;
    setText(
      this.summary,
      busiest +
        (isCut ? ", in the last 5 minutes of the range. With a selector it shows all." : ""),
    );
    const present = new Set(lanes.flatMap((lane) => lane.parts.map(([state]) => state)));
    const states = (Object.keys(STATES) as ThreadState[]).filter((state) => present.has(state));
    fill(this.legend, ...states.map((state) => colourKey(themeColour(state), STATES[state])));
    const hasWaits = reply.threads.some((thread) => Object.keys(thread.waits).length);
    setText(
      this.hint,
      `Drag to zoom in, or click a name for its flame graph.${hasWaits ? "" : " Waits show where an agent has --off-cpu."}`,
    );
    fill(this.labels, ...lanes.map((lane) => lane.label));
    this.paint();
  }

  private timeAt(x: number): number {
    const range = this.data?.range ?? { since: 0, until: 0 };
    return range.since + Math.min(Math.max(x / this.plot.clientWidth, 0), 1) * length(range);
  }

  private paint(): void {
    const width = this.plot.clientWidth;
    if (!this.data || !width) return;
    const { reply, range, lanes } = this.data;
    const ticks = paintRuler(penFor(this.ruler, width, RULER_HEIGHT), range, 0, width, 0);
    const height = lanes.length * LANE;
    const pen = penFor(this.canvas, width, height);
    const edge = (step: number) =>
      Math.round(
        (((reply.start + step * reply.step) / NS_PER_MS - range.since) / length(range)) * width,
      );
    pen.fillStyle = themeColour("grid");
    for (const x of ticks) pen.fillRect(x, 0, 1, height);
    for (const [row, lane] of lanes.entries()) {
      const [bottom, room] = lane.isHead
        ? [(row + 1) * LANE - 4, 8]
        : [(row + 1) * LANE - 2, LANE - 4];
      pen.fillStyle = themeColour(lane.isHead ? "line" : "lane");
      if (!lane.isHead) pen.fillRect(0, bottom - room, width, room);
      else if (row) pen.fillRect(0, row * LANE + 2, width, 1);
      const floors = reply.covered.map(() => 0);
      // Running time is sampled, so a step can hold more than its length.
      const wholes = reply.covered.map((_, i) =>
        Math.max(reply.step, sum(lane.parts.map(([, part]) => part.weights[i] ?? 0))),
      );
      for (const [state, { weights }] of lane.parts) {
        pen.fillStyle = themeColour(state);
        for (const [i, weight] of weights.entries()) {
          if (!weight) continue;
          const size = (room * weight) / (wholes[i] ?? 1);
          const floor = (floors[i] = (floors[i] ?? 0) + size);
          pen.fillRect(edge(i), bottom - floor, Math.max(edge(i + 1) - edge(i), 1), size);
        }
      }
    }
  }

  private point(event: PointerEvent): void {
    if (!this.data) return;
    const { reply, range, lanes } = this.data;
    if (this.dragStart !== null) {
      const x = Math.min(Math.max(event.offsetX, 0), this.plot.clientWidth);
      this.band.hidden = false;
      this.band.style.left = `${Math.min(x, this.dragStart)}px`;
      this.band.style.width = `${Math.abs(x - this.dragStart)}px`;
    }
    const lane = lanes[Math.floor(event.offsetY / LANE)];
    if (!lane) {
      hideTooltip();
      return;
    }
    const step = Math.floor((this.timeAt(event.offsetX) * NS_PER_MS - reply.start) / reply.step);
    const start = (reply.start + step * reply.step) / NS_PER_MS;
    const facts = lane.parts.map(([state, { weights, total }]) =>
      fact(
        colourKey(themeColour(state), lane.isHead ? "Its cgroup was throttled" : STATES[state]),
        `${duration(weights[step] ?? 0)}, of ${duration(total)} in all`,
      ),
    );
    const when = `${duration(reply.step)} from ${moment(Math.round(start), length(range) < 5 * MINUTE && reply.step < SECOND * NS_PER_MS)}`;
    showTooltip(
      event.clientX,
      event.clientY,
      el("strong", "", lane.title),
      el("div", "muted", reply.covered[step] ? when : "Not recorded"),
      ...facts,
    );
  }
}
