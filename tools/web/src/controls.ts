// The form at the top: time range, selector, event type and grouping.
import { find, part } from "./dom";
import { inputTime } from "./format";
import { fixedRange, parseDuration, type Range, readState, type State } from "./state";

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
  private shown: Range = { since: Date.now() - 900_000, until: Date.now() };

  constructor(submit: (change: Partial<State>) => void) {
    const send = (change: Partial<State>) => {
      submit({ select: this.select.value.trim(), ...change });
    };
    this.range.addEventListener("change", () => {
      const choice = this.range.value;
      send(choice === "custom" ? fixedRange(this.shown) : { since: choice, until: "", name: "" });
    });
    this.event.addEventListener("change", () => {
      send({ event: this.event.value });
    });
    this.group.addEventListener("change", () => {
      send({ group_by: this.group.value });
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
  }

  showRange(range: Range): void {
    this.shown = range;
    for (const end of ["since", "until"] as const)
      if (document.activeElement !== this[end]) this[end].value = inputTime(range[end]);
  }

  showEvents(names: string[], chosen: string): void {
    const all = [...new Set([...names, chosen])].filter(Boolean);
    if (all.join("\n") !== [...this.event.options].map((option) => option.value).join("\n"))
      this.event.replaceChildren(...all.map((name) => new Option(name, name)));
    this.event.value = chosen;
    this.event.hidden = !all.length;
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
