// The form at the top: time range, selector, event type, grouping, and what to ask of waits
// and GPUs.
import { ON_AND_OFF_CPU, WAIT_EVENT } from "./api";
import { find, part } from "./dom";
import { inputTime } from "./format";
import { fixedRange, parseDuration, type Range, readState, type State } from "./state";
import { JOB_LABEL, withJob } from "./workloads";

/** A URL may hold a value that the list lacks. It is then added, with this label. */
function choose(list: HTMLSelectElement, value: string, label: string): void {
  if (![...list.options].some((option) => option.value === value))
    list.add(new Option(label, value), 0);
  list.value = value;
}

export class Controls {
  private readonly range = find("range", HTMLSelectElement);
  private readonly since = find("since", HTMLInputElement);
  private readonly until = find("until", HTMLInputElement);
  private readonly select = find("select", HTMLInputElement);
  private readonly event = find("event", HTMLSelectElement);
  private readonly group = find("group", HTMLSelectElement);
  private readonly minWait = find("min-wait", HTMLInputElement);
  private readonly waitingIn = find("waiting-in", HTMLInputElement);
  private readonly gpu = find("gpu-state", HTMLSelectElement);
  private readonly threshold = find("gpu-threshold", HTMLInputElement);
  private shown: Range = { since: Date.now() - 900_000, until: Date.now() };

  constructor(submit: (change: Partial<State>) => void) {
    const send = (change: Partial<State>) => {
      const asked = {
        min_wait: this.minWait.value.trim(),
        while_waiting_in: this.waitingIn.value.trim(),
        gpu: this.gpu.value,
        gpu_threshold: this.gpu.value && this.threshold.value.trim(),
      };
      // A new question has an event of its own to show.
      const isNew = asked.while_waiting_in !== readState().while_waiting_in;
      const event = isNew ? { event: asked.while_waiting_in ? "" : WAIT_EVENT } : {};
      submit({ select: this.select.value.trim(), ...asked, ...event, ...change });
    };
    this.range.addEventListener("change", () => {
      const choice = this.range.value;
      send(choice === "custom" ? fixedRange(this.shown) : { since: choice, until: "", name: "" });
    });
    this.event.addEventListener("change", () => {
      send({ event: this.event.value === ON_AND_OFF_CPU ? "" : this.event.value });
    });
    this.group.addEventListener("change", () => {
      send({ group_by: this.group.value });
    });
    this.gpu.addEventListener("change", () => {
      // A job's label exists only in a join.
      const select = this.gpu.value ? this.select.value.trim() : withJob(this.select.value, "");
      const ungroup = !this.gpu.value && this.group.value === JOB_LABEL ? { group_by: "" } : {};
      send({ select, ...ungroup });
    });
    part("query").addEventListener("submit", (event) => {
      event.preventDefault();
      send(this.editedRange());
    });
    this.followUrl();
  }

  followUrl(): void {
    const state = readState();
    const relative = !state.until && parseDuration(state.since) > 0;
    choose(this.range, relative ? state.since : "custom", `Last ${state.since}`);
    choose(this.group, state.group_by, `By ${state.group_by}`);
    part("fixed-range").hidden = relative;
    this.select.value = state.select;
    this.minWait.value = state.min_wait;
    this.waitingIn.value = state.while_waiting_in;
    if (state.min_wait || state.while_waiting_in) part("waits").hidden = false;
    choose(this.gpu, state.gpu, state.gpu);
    this.threshold.value = state.gpu_threshold;
    part("gpu-limit").hidden = part("by-job").hidden = !state.gpu;
    if (state.gpu) this.gpu.hidden = false;
  }

  showGpus(present: boolean): void {
    this.gpu.hidden = !present && !readState().gpu;
  }

  showRange(range: Range): void {
    this.shown = range;
    for (const end of ["since", "until"] as const)
      if (document.activeElement !== this[end]) this[end].value = inputTime(range[end]);
  }

  showEvents(names: string[], chosen: string): void {
    const { min_wait, while_waiting_in } = readState();
    const both = while_waiting_in && ON_AND_OFF_CPU;
    const all = [...new Set([...names, both, chosen])].filter(Boolean);
    part("waits").hidden = chosen !== WAIT_EVENT && !min_wait && !while_waiting_in;
    if (all.join("\n") !== [...this.event.options].map((option) => option.value).join("\n"))
      this.event.replaceChildren(...all.map((name) => new Option(name, name)));
    this.event.value = chosen;
    this.event.hidden = !all.length;
    const { group_by } = readState();
    for (const option of this.group.querySelectorAll<HTMLOptionElement>(".of-waits"))
      option.hidden = !names.includes(WAIT_EVENT) && option.value !== group_by;
  }

  /** The inputs show whole seconds, so an end that was not touched keeps its milliseconds. */
  private editedRange(): Partial<State> {
    const range = { ...this.shown };
    let edited = false;
    for (const end of ["since", "until"] as const) {
      const typed = new Date(this[end].value).getTime();
      if (Number.isNaN(typed) || inputTime(typed) === inputTime(range[end])) continue;
      range[end] = typed;
      edited = true;
    }
    return edited && this.range.value === "custom" ? fixedRange(range) : {};
  }
}
