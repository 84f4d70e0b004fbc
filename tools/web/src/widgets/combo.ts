// A text field with a list of completions below it.
import { el } from "../base/dom";
import { place } from "./menu";

const DELAY = 120;

export interface Choice {
  text: string;
  hint?: string;
  take: () => void;
}

export type Suggest = (signal: AbortSignal) => Promise<Choice[]>;

let made = 0;

export class Combo {
  readonly root: HTMLElement;
  private readonly list = el("div", { className: "panel choices", role: "listbox", hidden: true });
  private choices: Choice[] = [];
  private active = -1;
  private timer = 0;
  private asking = new AbortController();

  constructor(
    private readonly field: HTMLInputElement,
    private readonly suggest: Suggest,
  ) {
    this.list.id = `choices-${made++}`;
    this.root = el("span", "combo", field, this.list);
    Object.assign(field, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: "false" });
    field.setAttribute("aria-controls", this.list.id);
    for (const opening of ["input", "click"])
      field.addEventListener(opening, () => {
        this.open();
      });
    field.addEventListener("blur", () => {
      this.close();
    });
    field.addEventListener("keydown", (event) => {
      this.press(event);
    });
    // The field keeps the focus, and a label around it does not pass the click on.
    for (const pressing of ["mousedown", "click"])
      this.list.addEventListener(pressing, (event) => {
        event.preventDefault();
      });
  }

  open(): void {
    this.cancel();
    this.highlight(-1); // What is listed is for older text.
    const { signal } = (this.asking = new AbortController());
    this.timer = setTimeout(() => {
      // Without completions the field still works, and the query will say what is wrong.
      void this.suggest(signal)
        .catch(() => [])
        .then((choices) => {
          if (!signal.aborted) this.show(choices);
        });
    }, DELAY);
  }

  close(): void {
    this.cancel();
    this.show([]);
  }

  private cancel(): void {
    clearTimeout(this.timer);
    this.asking.abort();
  }

  private show(choices: Choice[]): void {
    this.choices = choices;
    this.list.replaceChildren(
      ...choices.map((choice, i) => {
        const properties = { className: "item", role: "option", id: `${this.list.id}-${i}` };
        const hint = choice.hint && el("span", "muted", choice.hint);
        const item = el("div", properties, el("span", "", choice.text), hint && " ", hint);
        item.addEventListener("click", () => {
          this.take(choice);
        });
        return item;
      }),
    );
    this.list.hidden = !choices.length;
    this.field.ariaExpanded = String(choices.length > 0);
    this.highlight(-1);
    if (choices.length) place(this.list, this.field);
  }

  private highlight(at: number): void {
    this.active = at;
    for (const [i, item] of [...this.list.children].entries()) item.ariaSelected = String(i === at);
    const item = this.list.children[at];
    item?.scrollIntoView({ block: "nearest" });
    this.field.setAttribute("aria-activedescendant", item?.id ?? "");
  }

  private take(choice: Choice): void {
    this.close();
    choice.take();
  }

  private press(event: KeyboardEvent): void {
    const { length } = this.choices;
    const chosen = this.choices[this.active];
    if (event.key === "ArrowDown" && !length) this.open();
    else if (event.key === "ArrowDown") this.highlight((this.active + 1) % length);
    else if (event.key === "ArrowUp" && length)
      this.highlight((this.active > 0 ? this.active : length) - 1);
    else if (event.key === "Escape" && length) this.close();
    else if (chosen && (event.key === "Enter" || event.key === "Tab")) this.take(chosen);
    else {
      if (event.key === "Enter") this.close();
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }
}
