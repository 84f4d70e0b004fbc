// Frames too narrow to tell apart, added up into pixels. A row of them is then one image, where a
// rectangle for each would take most of the time.
import { el } from "../base/dom";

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
  private readonly owners: Uint32Array;
  private readonly image: ImageData;
  private readonly claims: Float32Array;
  private isEmpty = true;

  constructor(private readonly width: number) {
    this.covered = new Float32Array(width);
    this.claims = new Float32Array(width);
    this.owners = new Uint32Array(width);
    this.image = new ImageData(width, 1);
    if (sheet.width !== width) sheet.width = width;
  }

  /** `frame` is its place in the row. One that `mustShow` gets whole pixels, however narrow it is. */
  add(frame: number, left: number, right: number, mustShow: boolean): void {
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
  flush(
    onto: CanvasRenderingContext2D,
    y: number,
    height: number,
    colour: (frame: number) => string,
  ): void {
    if (this.isEmpty || !pen) return;
    const { image } = this;
    const data = image.data.fill(0);
    let owner = -1;
    let own: Uint8ClampedArray | undefined;
    for (let x = 0; x < this.width; x++) {
      if (!this.covered[x]) continue;
      if (owner !== this.owners[x]) own = channelsOf(colour((owner = this.owners[x] ?? 0)));
      for (let i = 0; i < 3; i++) data[4 * x + i] = own?.[i] ?? 0;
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
