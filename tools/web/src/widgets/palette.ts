// A frame's hue says what kind of code it is. Its shade follows its name, to tell neighbours apart.
import type { FrameKind } from "../base/replies";

export const SHADES = 24;
const CHANGE_LEVELS = 12;

export const KINDS: Record<FrameKind, { label: string; hue: number; saturation: number }> = {
  group: { label: "group", hue: 222, saturation: 16 },
  native: { label: "native", hue: 30, saturation: 92 },
  kernel: { label: "kernel", hue: 208, saturation: 74 },
  python: { label: "Python", hue: 128, saturation: 44 },
  java: { label: "Java", hue: 174, saturation: 50 },
  jit: { label: "JIT", hue: 68, saturation: 58 },
  marker: { label: "not code", hue: 350, saturation: 38 },
};

/** For the lines of charts, on either theme. */
export const LINE_COLOURS = [
  "#ea7a30",
  "#4287dd",
  "#2fa573",
  "#9a72e0",
  "#d9a520",
  "#dc5f9b",
  "#22a8bd",
  "#8aa83a",
] as const;
export const OTHER_COLOUR = "#929ba8";
export const GPU_COLOUR = LINE_COLOURS[2];

export function lineColour(index: number): string {
  return LINE_COLOURS[index] ?? OTHER_COLOUR;
}

/** Without a hash, it is the kind's middle shade. */
export function frameColour(kind: FrameKind, dark: boolean, nameHash?: number): string {
  const { hue, saturation } = KINDS[kind];
  const shade = nameHash === undefined ? null : nameHash % SHADES;
  const turn = shade === null ? 0 : (shade % 8) * 2.2 - 8;
  const lift = shade === null ? 0 : (shade >> 3) * 3.5 - 3.5;
  return dark
    ? `hsl(${hue + turn} ${saturation * 0.72}% ${62 + lift}%)`
    : `hsl(${hue + turn} ${saturation}% ${77 + lift}%)`;
}

/** From blue at -1, through grey, to red at 1. There are few, as painting remembers each. */
export function changeColour(change: number, dark: boolean): string {
  const level = Math.round(Math.min(Math.abs(change), 1) * CHANGE_LEVELS) / CHANGE_LEVELS;
  if (!level) return dark ? "hsl(218 9% 56%)" : "hsl(220 14% 90%)";
  const hue = change > 0 ? 5 : 212;
  return dark
    ? `hsl(${hue} ${16 + 66 * level}% ${60 + 5 * level}%)`
    : `hsl(${hue} ${40 + 50 * level}% ${90 - 21 * level}%)`;
}
