// The bar that asks the question: time range, selector, event, grouping, waits and GPUs.
import type { Parameters } from "../base/api";
import { button, choose, el, fill, follow, input, part, select } from "../base/dom";
import { span } from "../base/format";
import { fixedRange, length, parseDuration, type Range, shifted } from "../base/range";
import { JOB_LABEL, NS_PER_MS, ON_AND_OFF_CPU, WAIT_EVENT } from "../base/replies";
import { withTerms } from "../base/selector";
import { type Change, navigate, readState, type State } from "../base/state";
import { icon, iconButton } from "../widgets/icons";
import { RangePicker } from "../widgets/range_picker";
import { completeLabels, completeSelector } from "./completion";
import { pickRange } from "./timeline";
import type { Control, Query } from "./view";

const PRESETS = new Map([
  ["1m", "Last minute"],
  ["5m", "Last 5 minutes"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
]);

let query: Query | null = null;

/** The range and name that are shown, for completions. */
export function shownScope(): Parameters {
  return { ...query?.scope, select: "" };
}

/** Moves the range by a share of its length, and widens it by another. */
export function moveRange(by: number, wider = 0): void {
  if (!query) return;
  const size = length(query.range);
  const grown = {
    since: query.range.since - (size * wider) / 2,
    until: query.range.until + (size * wider) / 2,
  };
  const moved = shifted(grown, size * by);
  const now = Math.max(query.status.now / NS_PER_MS, query.range.until);
  const { since, until } = shifted(moved, Math.min(now - moved.until, 0));
  pickRange({ since: Math.round(since), until: Math.round(until) });
}

export class Controls {
  private readonly range = new RangePicker(
    "range",
    "Time range",
    () =>
      [...PRESETS].map(([since, label]) => ({
        label,
        run: () => {
          navigate({ since, until: "", name: "", pick: "" });
        },
      })),
    (range: Range) => {
      navigate({ ...fixedRange(range), pick: "" });
    },
  );
  private readonly named = button(
    { id: "named", className: "chip", title: "Leave this snapshot" },
    () => {
      navigate({ name: "", since: "", until: "", pick: "" });
    },
  );
  private readonly select = input("Selector", {
    id: "select",
    className: "code",
    placeholder: 'Everything. Filter with {service="web", host=~"eu.*"}',
  });
  private readonly event = select("Event type", []);
  private readonly group = input("Group by", { id: "group" });
  private readonly gpu = select("State of the GPU", [
    ["", "Any GPU state"],
    ["idle", "While GPU is idle"],
    ["busy", "While GPU is busy"],
  ]);
  private readonly threshold = input("Idle is under", {
    id: "gpu-threshold",
    placeholder: "10",
    inputMode: "decimal",
  });
  private readonly minWait = input("Minimum wait", {
    id: "min-wait",
    placeholder: "Min. wait",
    title: "Only the waits that lasted this long, such as 100ms",
  });
  private readonly waitingIn = input("While waiting in", {
    id: "waiting-in",
    placeholder: "While waiting in function",
    title: "What the rest of a job did while a thread waited in this function",
  });
  private readonly parts: Record<"range" | "select" | "group" | "threshold" | "waits", HTMLElement>;
  private wanted: Control[] = [];
  private hasGpus = false;

  /** `refresh` asks again, even if nothing has changed. */
  constructor(private readonly refresh: (change: Change) => void) {
    const send = () => {
      this.send({});
    };
    const move = (by: number, wider?: number) => () => {
      moveRange(by, wider);
    };
    const extra = () => (readState().gpu ? [JOB_LABEL, "event"] : ["event"]);
    const ofSelection = () => ({
      ...query?.scope,
      select: withTerms(readState().select, { [JOB_LABEL]: null }),
    });
    const groups = completeLabels(
      this.group,
      ofSelection,
      () => ({ text: "process", extra: extra() }),
      send,
    );
    this.group.placeholder = "process";
    this.event.id = "event";
    this.parts = {
      range: el(
        "span",
        "joined",
        iconButton("back", "Earlier", move(-0.5)),
        this.range.root,
        iconButton("forward", "Later", move(0.5)),
        iconButton("wider", "Wider range", move(0, 1)),
      ),
      select: completeSelector(this.select, shownScope, send).root,
      group: el("label", "labelled", el("span", "", "Group by"), groups.root),
      threshold: el(
        "label",
        "labelled",
        el("span", "", "Idle is under"),
        this.threshold,
        el("span", "", "%"),
      ),
      waits: el("span", { id: "waits" }, this.minWait, this.waitingIn),
    };
    this.parts.select.classList.add("wide");
    const { range, select, group, threshold, waits } = this.parts;
    const form = el(
      "form",
      {},
      select,
      this.event,
      group,
      this.gpu,
      threshold,
      waits,
      el("button", "primary", "Show"),
    );
    part("query").prepend(this.named, range, form);

    form.addEventListener("submit", (event) => {
      event.preventDefault();
      send();
    });
    this.event.addEventListener("change", () => {
      this.send({ event: this.event.value === ON_AND_OFF_CPU ? "" : this.event.value });
    });
    this.gpu.addEventListener("change", () => {
      if (!this.gpu.value) this.select.value = withTerms(this.select.value, { [JOB_LABEL]: null });
      if (!this.gpu.value && this.group.value === JOB_LABEL) this.group.value = "";
      send();
    });
  }

  private send(change: Change): void {
    const asked = {
      select: this.select.value.trim(),
      group_by: this.group.value.replace(/\s/g, "").replace(/,$/, ""),
      min_wait: this.minWait.value.trim(),
      while_waiting_in: this.waitingIn.value.trim(),
      gpu: this.gpu.value,
      gpu_threshold: this.threshold.value.trim(),
    };
    // A new question has an event of its own to show.
    const isNew = asked.while_waiting_in !== readState().while_waiting_in;
    this.refresh({
      ...asked,
      ...(isNew && { event: asked.while_waiting_in ? "" : WAIT_EVENT }),
      ...change,
    });
  }

  follow(state: State, wanted: Control[]): void {
    const fields = {
      select: this.select,
      group_by: this.group,
      min_wait: this.minWait,
      while_waiting_in: this.waitingIn,
      gpu_threshold: this.threshold,
    };
    for (const key of Object.keys(fields) as (keyof typeof fields)[])
      follow(fields[key], state[key]);
    choose(this.gpu, state.gpu);
    fill(this.named, icon("camera"), el("span", "", state.name), icon("close"));
    this.wanted = wanted;
    if (!state.until && !state.name && parseDuration(state.since) > 0)
      this.range.show(PRESETS.get(state.since) ?? `Last ${state.since}`);
    else if (!query) this.range.show("Time range");
    this.arrange();
  }

  showQuery(shown: Query): void {
    query = shown;
    const { since, until, name } = shown.state;
    const relative = !until && !name && parseDuration(since) > 0;
    this.range.show(
      relative ? (PRESETS.get(since) ?? `Last ${since}`) : span(shown.range),
      shown.range,
    );
  }

  showEvents(names: string[], chosen: string): void {
    const both = this.wanted.includes("filters") && readState().while_waiting_in && ON_AND_OFF_CPU;
    const all = [...new Set([...names, both || "", chosen])].filter(Boolean);
    if (all.join("\n") !== [...this.event.options].map((option) => option.value).join("\n"))
      this.event.replaceChildren(...all.map((name) => new Option(name, name)));
    this.event.value = chosen;
    this.arrange();
  }

  showGpus(present: boolean): void {
    this.hasGpus = present;
    this.arrange();
  }

  private arrange(): void {
    const { name, gpu, min_wait, while_waiting_in } = readState();
    const has = (control: Control) => this.wanted.includes(control);
    const asksOfWaits = this.event.value === WAIT_EVENT || Boolean(min_wait || while_waiting_in);
    part("query").hidden = !this.wanted.length;
    this.named.hidden = !name;
    for (const control of ["range", "select", "group"] as const)
      this.parts[control].hidden = !has(control);
    this.event.hidden = !has("event") || !this.event.length;
    this.gpu.hidden = !has("filters") || !(this.hasGpus || gpu);
    this.parts.threshold.hidden = !has("threshold") && !(has("filters") && gpu);
    this.parts.waits.hidden = !has("filters") || !asksOfWaits;
  }
}
