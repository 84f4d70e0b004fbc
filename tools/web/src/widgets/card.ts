// The boxes that views are made of.
import { type Child, el } from "../base/dom";

export function bar(title: string, ...children: Child[]): HTMLElement {
  return el("div", "bar", el("h2", "", title), ...children);
}

export function card(label: string, look: string, ...children: Child[]): HTMLElement {
  return el("section", { className: `card ${look}`, ariaLabel: label }, ...children);
}

/** One figure, with what it is above and a remark below. */
export function tile(title: string, value: Child, remark: Child = ""): HTMLElement {
  return el(
    "div",
    "card tile",
    el("h3", "", title),
    " ",
    el("strong", "", value),
    " ",
    el("span", "muted", remark),
  );
}

export function badge(text: string, look = "", explanation = ""): HTMLElement {
  return el("span", { className: `badge ${look}`, title: explanation }, text);
}
