// A button that names a range, and opens a list of others and a form for any.
import { el, input, setText } from "../base/dom";
import { inputTime } from "../base/format";
import { MINUTE, type Range } from "../base/range";
import { icon } from "./icons";
import { closeMenu, menu, menuItem } from "./menu";

export interface Preset {
  label: string;
  hint?: string;
  run: () => void;
}

export class RangePicker {
  readonly root: HTMLElement;
  private readonly text = el("span");
  private range: Range = { since: Date.now() - 15 * MINUTE, until: Date.now() };

  constructor(
    id: string,
    label: string,
    presets: () => Preset[],
    private readonly pick: (range: Range) => void,
  ) {
    const opener = el(
      "button",
      { id, title: label, className: "opener" },
      icon("clock"),
      this.text,
    );
    this.root = menu(opener, () => [
      el(
        "div",
        "range-panel",
        el("div", "", ...presets().map((each) => menuItem(each.label, each.hint ?? "", each.run))),
        this.form(),
      ),
    ]);
  }

  show(text: string, range?: Range): void {
    setText(this.text, text);
    this.range = range ?? this.range;
  }

  private form(): HTMLElement {
    const { range } = this;
    const field = (label: string, time: number) =>
      input(label, { type: "datetime-local", step: "1", value: inputTime(time), required: true });
    const [since, until] = [field("From", range.since), field("Until", range.until)];
    // The fields show whole seconds, so an end that was not touched keeps its milliseconds.
    const read = (from: HTMLInputElement, was: number) => {
      const typed = new Date(from.value).getTime();
      return Number.isNaN(typed) || inputTime(typed) === inputTime(was) ? was : typed;
    };
    const typedRange = () => ({ since: read(since, range.since), until: read(until, range.until) });
    const form = el(
      "form",
      "fields",
      el("label", "", "From", since),
      el("label", "", "Until", until),
      el("span", "muted", `In ${Intl.DateTimeFormat().resolvedOptions().timeZone} time`),
      el("button", "primary", "Apply"),
    );
    form.addEventListener("input", () => {
      const typed = typedRange();
      until.setCustomValidity(typed.since < typed.until ? "" : "The end must be after the start.");
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      event.stopPropagation();
      closeMenu(form);
      this.pick(typedRange());
    });
    return form;
  }
}
