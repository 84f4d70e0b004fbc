// Light or dark: the system's choice until the user makes one.
import { recall, remember } from "./storage";

const KEY = "perfsnap-theme";
const root = document.documentElement;
const system = matchMedia("(prefers-color-scheme: dark)");
const colours = new Map<string, string>(); // Asking for one makes the browser work out styles.
let family = "";
let dark = false;
let changed: (() => void) | undefined;

export function isDark(): boolean {
  return dark;
}

/** A colour from the style sheet, for what is drawn on a canvas. */
export function themeColour(name: string): string {
  const colour = colours.get(name) ?? getComputedStyle(root).getPropertyValue(`--${name}`).trim();
  colours.set(name, colour);
  return colour;
}

export function canvasFont(size: number): string {
  return `${size}px ${(family ||= getComputedStyle(document.body).fontFamily)}`;
}

function apply(): void {
  root.dataset.theme = recall(KEY) ?? (system.matches ? "dark" : "light");
  dark = root.dataset.theme === "dark";
  colours.clear();
  changed?.();
}

export function switchTheme(): void {
  remember(KEY, isDark() ? "light" : "dark");
  apply();
}

export function startTheme(onChange: () => void): void {
  apply();
  changed = onChange;
  system.addEventListener("change", apply);
}
