// A frame's hue says what kind of code it is. Its shade follows its name, to tell neighbours apart.
import type { FrameKind } from "./api";

export const KINDS: Record<FrameKind, { label: string; hue: number; saturation: number }> = {
  group: { label: "process", hue: 220, saturation: 18 },
  native: { label: "native", hue: 28, saturation: 90 },
  kernel: { label: "kernel", hue: 208, saturation: 72 },
  python: { label: "Python", hue: 125, saturation: 45 },
  java: { label: "Java", hue: 172, saturation: 52 },
  jit: { label: "JIT", hue: 72, saturation: 55 },
  marker: { label: "not code", hue: 355, saturation: 40 },
};

export function frameColour(kind: FrameKind, dark: boolean, nameHash?: number): string {
  const { hue, saturation } = KINDS[kind];
  const turn = nameHash === undefined ? 0 : (nameHash % 21) - 10;
  const lift = nameHash === undefined ? 0 : ((nameHash >>> 8) % 9) - 4;
  return dark
    ? `hsl(${hue + turn} ${saturation * 0.7}% ${34 + lift}%)`
    : `hsl(${hue + turn} ${saturation}% ${76 + lift}%)`;
}
