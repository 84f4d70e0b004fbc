// Frames too narrow to tell apart, added up into pixels. Each row of them is a line of one image,
// where a rectangle for each would take most of the time. A line is kept while its row is in sight,
// so a scroll works out only the rows that it uncovers, and a search only their colours.
import { el } from "../base/dom";
import { type FrameColours, pixelOf } from "./flame_colours";
import { firstAfter, type Row } from "./tree";

const NARROW = 4; // Pixels.
const LEAST_GAP = 100; // Empty pixels that cost more to paint than another strip does.

/** The weight at the left edge, and pixels for each unit of weight. */
export interface Placing {
  from: number;
  scale: number;
}

export interface Colouring {
  colours: FrameColours;
  /** While there is a search: 1 for each name of the tree that matches. */
  matched: Uint8Array | null;
  match: string;
  unmatched: string;
}

class Line {
  /** The places in the row of the frames in sight that are not narrow. */
  wide: number[] = [];
  /** The stretches of pixels that are worth painting. */
  strips: { left: number; right: number }[] = [];
  private placed: (Placing & { row: Row; first: number; end: number }) | null = null;
  private coloured: Pick<Colouring, "colours" | "matched"> | null = null;
  /** For each pixel: how much of it frames cover, the one that covers most, and by how much. */
  private readonly covered: Float32Array;
  private readonly owners: Int32Array;
  private readonly claims: Float32Array;
  private readonly words: Int32Array;

  constructor(private readonly bytes: Uint8ClampedArray) {
    const width = bytes.length / 4;
    this.words = new Int32Array(bytes.buffer, bytes.byteOffset, width);
    this.covered = new Float32Array(width);
    this.owners = new Int32Array(width);
    this.claims = new Float32Array(width);
  }

  place(row: Row, { from, scale }: Placing): void {
    const { placed, covered, claims, owners } = this;
    if (row === placed?.row && from === placed.from && scale === placed.scale) return;
    const { lefts, totals } = row;
    const width = covered.length;
    const first = firstAfter(row.frames, from);
    this.wide = [];
    covered.fill(0);
    claims.fill(0);
    let at = first;
    for (; at < lefts.length; at++) {
      const left = ((lefts[at] ?? 0) - from) * scale;
      if (left >= width) break;
      const size = (totals[at] ?? 0) * scale;
      if (size >= NARROW) {
        this.wide.push(at);
        continue;
      }
      const right = left + size;
      for (let x = left > 0 ? left | 0 : 0; x < right && x < width; x++) {
        const part = (right < x + 1 ? right : x + 1) - (left > x ? left : x);
        covered[x] = (covered[x] ?? 0) + part;
        if (part <= (claims[x] ?? 0)) continue;
        claims[x] = part;
        owners[x] = at;
      }
    }
    this.placed = { row, from, scale, first, end: at };
    this.coloured = null;
  }

  colour({ colours, matched, match, unmatched }: Colouring): void {
    const { placed, coloured, covered, owners, words, bytes } = this;
    if (!placed || (colours === coloured?.colours && matched === coloured.matched)) return;
    this.coloured = { colours, matched };
    const [own, plain] = [colours.of(placed.row), matched ? pixelOf(unmatched) : 0];
    let strip: Line["strips"][number] | null = null;
    this.strips = [];
    words.fill(0);
    for (let x = 0; x < covered.length; x++) {
      const part = covered[x] ?? 0;
      if (!part) continue;
      words[x] = plain || own(owners[x] ?? 0);
      if (part < 1) bytes[4 * x + 3] = 255 * part;
      if (strip && x - strip.right < LEAST_GAP) strip.right = x + 1;
      else this.strips.push((strip = { left: x, right: x + 1 }));
    }
    if (matched) this.mark(matched, pixelOf(match));
  }

  /** A match gets whole pixels, however narrow it is. */
  private mark(matched: Uint8Array, pixel: number): void {
    const { placed, words } = this;
    if (!placed) return;
    const { row, from, scale, first, end } = placed;
    const { lefts, totals, names } = row;
    for (let at = first; at < end; at++) {
      if (!matched[names[at] ?? 0]) continue;
      const left = ((lefts[at] ?? 0) - from) * scale;
      const size = (totals[at] ?? 0) * scale;
      if (size >= NARROW) continue;
      for (let x = left > 0 ? left | 0 : 0; x < left + size && x < words.length; x++)
        words[x] = pixel;
    }
  }
}

export class Dust {
  private readonly sheet: HTMLCanvasElement;
  private readonly image: ImageData;
  private readonly lines: Line[];
  private waiting: { at: number; y: number; alpha: number }[] = [];

  /** `rows` is how many can be in sight at once. */
  constructor(
    readonly width: number,
    readonly rows: number,
  ) {
    this.sheet = el("canvas", { width, height: rows });
    this.image = new ImageData(width, rows);
    this.lines = Array.from(
      { length: rows },
      (_, at) => new Line(this.image.data.subarray(4 * width * at, 4 * width * (at + 1))),
    );
  }

  /** Takes the row's narrow frames, and returns the places of the others that are in sight. */
  add(row: Row, how: Placing & Colouring, y: number, alpha: number): number[] {
    const at = (row.frames[0]?.depth ?? 0) % this.rows;
    const line = this.lines[at];
    if (!line) return [];
    line.place(row, how);
    line.colour(how);
    if (line.strips.length) this.waiting.push({ at, y, alpha });
    return line.wide;
  }

  /** Paints the rows that were added since the last time, each `height` tall. */
  flush(onto: CanvasRenderingContext2D, height: number): void {
    if (this.waiting.length) this.sheet.getContext("2d")?.putImageData(this.image, 0, 0);
    onto.imageSmoothingEnabled = false;
    for (const { at, y, alpha } of this.waiting) {
      onto.globalAlpha = alpha;
      for (const { left, right } of this.lines[at]?.strips ?? [])
        onto.drawImage(this.sheet, left, at, right - left, 1, left, y, right - left, height);
    }
    this.waiting = [];
  }
}
