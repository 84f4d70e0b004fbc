// Panels that open below a control.
import { button, type Child, el } from "../base/dom";

const MARGIN = 8;

/** Puts a fixed panel below `anchor`, or above it, within the window. */
export function place(panel: HTMLElement, anchor: HTMLElement): void {
  const from = anchor.getBoundingClientRect();
  const { width, height } = panel.getBoundingClientRect();
  const fits = from.bottom + height + MARGIN < innerHeight || from.top < height;
  const left = from.left + width + MARGIN < innerWidth ? from.left : from.right - width;
  panel.style.left = `${Math.max(left, MARGIN)}px`;
  panel.style.top = `${fits ? from.bottom + 4 : from.top - height - 4}px`;
}

/** Up and Down move the focus among what `selector` finds. */
export function walkWithArrows(holder: HTMLElement, selector: string): void {
  holder.addEventListener("keydown", (event) => {
    const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const stops = by ? [...holder.querySelectorAll<HTMLElement>(selector)] : [];
    const at = stops.findIndex((stop) => stop === event.target);
    if (!by || at < 0) return;
    event.preventDefault();
    stops[at + by]?.focus();
  });
}

/** The panel is filled each time that `opener` opens it. Escape or a click elsewhere closes it. */
export function menu(opener: HTMLButtonElement, content: () => Child[]): HTMLElement {
  const panel = el("div", { className: "panel", popover: "auto" });
  opener.type = "button";
  opener.popoverTargetElement = panel;
  panel.addEventListener("beforetoggle", (event) => {
    if ((event as ToggleEvent).newState !== "open") return;
    panel.replaceChildren(el("div", "", ...content()));
    requestAnimationFrame(() => {
      place(panel, opener);
      panel.querySelector<HTMLElement>(".item")?.focus();
    });
  });
  walkWithArrows(panel, ".item");
  return el("span", "menu", opener, panel);
}

export function closeMenu(inside: HTMLElement): void {
  inside.closest<HTMLElement>("[popover]")?.hidePopover();
}

export function menuItem(label: string, hint: string, run: () => void): HTMLElement {
  const press = () => {
    closeMenu(item);
    run();
  };
  const item = button(
    "item",
    press,
    el("span", "", label),
    hint && " ",
    hint && el("span", "muted", hint),
  );
  return item;
}
