// The colours of a flame graph's frames, as the pixels of an image hold them.
import { el } from "../base/dom";
import { isDark } from "../base/theme";
import type { Frame, Row, Tree } from "./tree";

const probe = el("canvas", { width: 1, height: 1 }).getContext("2d", { willReadFrequently: true });
const pixels = new Map<string, number>(); // As few as the palette has colours.

/** The four bytes of an opaque colour. */
export function pixelOf(colour: string): number {
  let pixel = pixels.get(colour);
  if (pixel === undefined && probe) {
    probe.fillStyle = colour;
    probe.fillRect(0, 0, 1, 1);
    pixel = new Int32Array(probe.getImageData(0, 0, 1, 1).data.buffer)[0] ?? 0;
    pixels.set(colour, pixel);
  }
  return pixel ?? 0;
}

/** Remembers them for one tree and theme, as finding thousands would take half of each paint. */
export class FrameColours {
  private readonly rows = new Map<Row, Int32Array>();
  private readonly dark = isDark();

  constructor(
    private readonly tree: Tree,
    private readonly colour: (frame: Frame) => string,
  ) {}

  suits(tree: Tree, colour: (frame: Frame) => string): boolean {
    return tree === this.tree && colour === this.colour && isDark() === this.dark;
  }

  /** Gives the pixel for a place in the row. */
  of(row: Row): (at: number) => number {
    const known = this.rows.get(row) ?? new Int32Array(row.frames.length);
    this.rows.set(row, known);
    const find = (frame: Frame | undefined) => (frame ? pixelOf(this.colour(frame)) : 0);
    return (at) => (known[at] ||= find(row.frames[at]));
  }
}
