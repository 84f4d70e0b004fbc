// The one tooltip, which follows the pointer or the keyboard.
import { type Child, el, fill, part } from "../base/dom";

const GAP = 14;

/** x and y are in the window. */
export function showTooltip(x: number, y: number, ...content: Child[]): void {
  const tooltip = part("tooltip");
  tooltip.hidden = false;
  if (content.length) fill(tooltip, ...content);
  const { width, height } = tooltip.getBoundingClientRect();
  const left = x + width + 2 * GAP < innerWidth ? x + GAP : Math.max(x - GAP - width, 0);
  const top = y + GAP + height < innerHeight ? y + GAP : Math.max(y - GAP - height, 0);
  tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}

export function hideTooltip(): void {
  part("tooltip").hidden = true;
}

/** Whether the user is reading it, so that new data should wait. */
export function isTooltipShown(): boolean {
  return !part("tooltip").hidden;
}

/** A line with a name at the left and a figure at the right. */
export function fact(name: Child, value: string): HTMLElement {
  return el("div", "fact", el("span", "", name), " ", el("b", "", value), " ");
}
