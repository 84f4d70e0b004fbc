// Frames too narrow to tell apart, added up into pixels. A row of them is then one image, where a
// rectangle for each would take most of the time.
import { el } from "../base/dom";
import type { Frame } from "./tree";

const sheet = el("canvas", { height: 1 });
const pen = sheet.getContext("2d", { willReadFrequently: true });
const channels = new Map<string, Uint8ClampedArray>();

function channelsOf(colour: string): Uint8ClampedArray | undefined {
  if (pen && !channels.has(colour)) {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    channels.set(colour, pen.getImageData(0, 0, 1, 1).data);
  }
  return channels.get(colour);
}

export class Dust {
  /** For each pixel: how much of it frames cover, the one that covers most, and by how much. */
  private readonly covered: Float32Array;
  private readonly owners: (Frame | undefined)[];
  private readonly claims: Float32Array;
  private isEmpty = true;

  constructor(private readonly width: number) {
    this.covered = new Float32Array(width);
    this.claims = new Float32Array(width);
    this.owners = new Array<Frame | undefined>(width);
    if (sheet.width !== width) sheet.width = width;
  }

  /** A frame that `mustShow` gets whole pixels, however narrow it is. */
  add(frame: Frame, left: number, right: number, mustShow: boolean): void {
    for (let x = Math.max(Math.floor(left), 0); x < right && x < this.width; x++) {
      const part = mustShow ? 2 : Math.min(right, x + 1) - Math.max(left, x);
      this.covered[x] = (this.covered[x] ?? 0) + part;
      if (part <= (this.claims[x] ?? 0)) continue;
      this.claims[x] = part;
      this.owners[x] = frame;
    }
    this.isEmpty = false;
  }

  /** Paints what has been added, and starts afresh. */
  flush(onto: CanvasRenderingContext2D, y: number, height: number, colour: (frame: Frame) => string): void {
    if (this.isEmpty || !pen) return;
    const image = new ImageData(this.width, 1);
    const { data } = image;
    for (let x = 0; x < this.width; x++) {
      const owner = this.covered[x] ? this.owners[x] : undefined;
      const own = owner && channelsOf(colour(owner));
      if (!own) continue;
      for (let i = 0; i < 3; i++) data[4 * x + i] = own[i] ?? 0;
      data[4 * x + 3] = 255 * (this.covered[x] ?? 0);
    }
    pen.putImageData(image, 0, 0);
    onto.imageSmoothingEnabled = false;
    onto.drawImage(sheet, 0, y, this.width, height);
    this.covered.fill(0);
    this.claims.fill(0);
    this.isEmpty = true;
  }
}
