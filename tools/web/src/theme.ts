// Light or dark: the system's choice until the user makes one.
import { recall, remember } from "./storage";

const KEY = "perfsnap-theme";
const root = document.documentElement;

export function isDark(): boolean {
  return root.dataset.theme === "dark";
}

/** A colour from page.css, for what is drawn on a canvas. */
export function themeColour(name: string): string {
  return getComputedStyle(root).getPropertyValue(`--${name}`).trim();
}

export function startTheme(button: HTMLElement, changed: () => void): void {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    root.dataset.theme = recall("localStorage", KEY) ?? (system.matches ? "dark" : "light");
    changed();
  };
  system.addEventListener("change", apply);
  button.addEventListener("click", () => {
    remember("localStorage", KEY, isDark() ? "light" : "dark");
    apply();
  });
  apply();
}
