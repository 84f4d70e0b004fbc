// Line drawings on a grid of 16.
import { button, svg } from "../base/dom";

const PATHS = {
  back: "M10 3.5 5.5 8l4.5 4.5",
  forward: "M6 3.5 10.5 8 6 12.5",
  wider: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.5 10.5 14 14M5 7h4",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 5v3l2 1.5",
  download: "M8 2.5V10M5 7.5l3 3 3-3M3 13.5h10",
  camera: "M2 5h2.5l1-2h5l1 2H14v8H2zM8 6.5a2.2 2.2 0 1 0 0 4.4 2.2 2.2 0 0 0 0-4.4",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7",
  keys: "M1.5 4h13v8.5h-13zM4.5 6.8h.01M7 6.8h.01M9.3 6.8h.01M11.6 6.8h.01M5.5 9.8h5",
  close: "M4 4l8 8M12 4l-8 8",
  swap: "M5 13V3M2.5 5.5 5 3l2.5 2.5M11 3v10M8.5 10.5 11 13l2.5-2.5",
};

export function icon(name: keyof typeof PATHS): Element {
  const attributes = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}

export function iconButton(
  name: keyof typeof PATHS,
  label: string,
  press: () => void,
): HTMLButtonElement {
  return button({ className: "square", title: label, ariaLabel: label }, press, icon(name));
}
