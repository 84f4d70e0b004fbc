// The keys that work anywhere on the page, and their list.
import { el, part } from "../base/dom";
import { openDialog } from "../widgets/dialog";
import { moveRange } from "./controls";

const HELP: [keys: string[], what: string][] = [
  [["1", "…", "9"], "Go to a view"],
  [["s"], "Edit the selector"],
  [["t"], "Choose a time range"],
  [["[", "]"], "Move the range earlier or later"],
  [["-"], "Widen the range"],
  [["/"], "Search"],
  [["i"], "Invert the flame graph"],
  [["d"], "Download"],
  [["g"], "Go to the next graph or table"],
  [["←", "↑", "↓", "→"], "Move in a graph or a table"],
  [["Shift", "↑", "→"], "Select cells of the heatmap"],
  [["Enter"], "Zoom in, or go to the next match"],
  [["Esc"], "Zoom out"],
  [["c"], "Callers and callees of a frame"],
];

export function showKeys(): void {
  const rows = HELP.flatMap(([keys, what]) => [
    el("dt", "", ...keys.map((key) => (key === "…" ? key : el("kbd", "", key)))),
    el("dd", "", what),
  ]);
  openDialog("Keys", el("dl", "keys", ...rows));
}

/** The first of these that can be seen. */
function visible(...ids: string[]): HTMLElement | undefined {
  return ids.flatMap((id) => document.getElementById(id) ?? []).find((each) => each.offsetParent);
}

/** Moves the focus to the next graph or table of the view, where the arrow keys work. */
function focusNext(): void {
  const stop = "canvas[tabindex], a.row, a.lane";
  const parts = [
    ...part("view").querySelectorAll<HTMLElement>("#heatmap, .flame, .table, #lanes"),
  ].filter((each) => each.offsetParent && each.querySelector(stop));
  const at = parts.findIndex((each) => each.contains(document.activeElement));
  parts[(at + 1) % parts.length]?.querySelector<HTMLElement>(stop)?.focus();
}

function act(key: string): boolean {
  const moves: Partial<Record<string, [number, number]>> = {
    "[": [-0.5, 0],
    "]": [0.5, 0],
    "-": [0, 1],
  };
  const buttons: Partial<Record<string, string>> = { t: "range", d: "download", i: "invert" };
  const [move, id] = [moves[key], buttons[key]];
  if (/^[1-9]$/.test(key)) part("tabs").querySelectorAll("a")[Number(key) - 1]?.click();
  else if (key === "/") visible("search", "select")?.focus();
  else if (key === "s") visible("select")?.focus();
  else if (key === "g") focusNext();
  else if (key === "?") showKeys();
  else if (key === "Escape") visible("reset")?.click();
  else if (move && visible("range")) moveRange(...move);
  else if (id) visible(id)?.click();
  else return false;
  return true;
}

/** The browser would empty a search too, but says nothing of it once the focus has gone. */
function leave(field: HTMLInputElement | HTMLSelectElement): void {
  if (field.type === "search" && field.value) {
    field.value = "";
    field.dispatchEvent(new Event("input"));
  }
  field.blur();
}

export function startKeys(): void {
  addEventListener("keydown", (event) => {
    // AltGr, which some keyboards need for brackets, counts as Ctrl and Alt.
    const modified =
      (event.ctrlKey || event.altKey || event.metaKey) && !event.getModifierState("AltGraph");
    if (modified || document.querySelector("dialog[open], :popover-open")) return;
    const { target } = event;
    const typing = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
    if (typing && event.key === "Escape") leave(target);
    if (!typing && act(event.key)) event.preventDefault();
  });
}
