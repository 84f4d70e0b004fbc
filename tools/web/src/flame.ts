// Draws the call tree, callers above callees. The canvas is only as tall as its scrolling box, and
// frames too narrow to see are skipped with all below them, so the cost follows what is on screen.
import { percent } from "./format";
import { frameColour } from "./palette";
import { isDark, themeColour } from "./theme";
import type { Frame } from "./tree";

const ROW = 20;
const LEAST_WIDTH = 0.4;
const LEAST_TEXT_WIDTH = 28;
const TEXT_MARGIN = 5;
const FONT = "12px system-ui, sans-serif";

export interface FlameEvents {
  zoom: (frame: Frame) => void;
  /** x and y are in the window. */
  point: (frame: Frame | null, x: number, y: number) => void;
}

interface Box {
  frame: Frame;
  x: number;
  width: number;
}

function fit(pen: CanvasRenderingContext2D, text: string, room: number): string {
  let length = Math.min(text.length, Math.floor(room / 3));
  for (;;) {
    const shown = length < text.length ? `${text.slice(0, length)}…` : text;
    const width = pen.measureText(shown).width;
    if (width <= room || length <= 1) return shown;
    length = Math.min(length - 1, Math.floor((length * room) / width));
  }
}

export class Flame {
  private root: Frame | null = null;
  private zoomed: Frame | null = null;
  private matches: Set<Frame> | null = null;
  private pointed: Frame | null = null;
  private rows: Box[][] = [];

  constructor(
    private readonly scroller: HTMLElement,
    private readonly extent: HTMLElement,
    private readonly canvas: HTMLCanvasElement,
    private readonly events: FlameEvents,
  ) {
    new ResizeObserver(() => {
      this.layOut();
    }).observe(scroller);
    scroller.addEventListener("scroll", () => {
      this.draw();
    });
    canvas.addEventListener("pointermove", (event) => {
      this.point(this.frameAt(event), event.clientX, event.clientY);
    });
    for (const leaving of ["pointerleave", "blur"])
      canvas.addEventListener(leaving, () => {
        this.point(null, 0, 0);
      });
    canvas.addEventListener("click", (event) => {
      const frame = this.frameAt(event);
      if (frame) events.zoom(frame);
    });
    canvas.addEventListener("keydown", (event) => {
      this.press(event);
    });
  }

  get isPointedAt(): boolean {
    return this.pointed !== null;
  }

  show(root: Frame, zoomed: Frame, matches: Set<Frame> | null): void {
    if (root !== this.root) this.point(null, 0, 0);
    this.root = root;
    this.zoomed = zoomed;
    this.matches = matches;
    this.layOut();
  }

  private layOut(): void {
    const { zoomed } = this;
    if (!zoomed) return;
    const width = this.scroller.clientWidth;
    const scale = width / Math.max(zoomed.total, 1);
    this.rows = [];
    for (let frame: Frame | null = zoomed; frame; frame = frame.parent)
      this.rows[frame.depth] = [{ frame, x: 0, width }];
    for (let frames = [zoomed]; ; ) {
      frames = frames.flatMap((frame) =>
        frame.children.filter((child) => child.total * scale >= LEAST_WIDTH),
      );
      if (!frames.length) break;
      this.rows.push(
        frames.map((frame) => ({
          frame,
          x: (frame.left - zoomed.left) * scale,
          width: frame.total * scale,
        })),
      );
    }
    this.extent.style.height = `${this.rows.length * ROW}px`;
    this.draw();
  }

  private draw(): void {
    const { canvas, scroller } = this;
    const width = scroller.clientWidth;
    const height = Math.min(scroller.clientHeight, this.rows.length * ROW);
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const pen = canvas.getContext("2d");
    if (!pen) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = FONT;
    pen.textBaseline = "middle";

    const dark = isDark();
    const ink = (pen.strokeStyle = themeColour("frame-text"));
    const match = themeColour("match");
    const unmatched = themeColour("unmatched");
    const top = scroller.scrollTop;
    const visible = this.rows.slice(Math.floor(top / ROW), Math.ceil((top + height) / ROW));
    for (const box of visible.flat()) {
      const { frame, x } = box;
      const y = frame.depth * ROW - top;
      const filled = box.width > 3 ? box.width - 1 : box.width;
      pen.globalAlpha = frame.depth < (this.zoomed?.depth ?? 0) ? 0.55 : 1;
      if (this.matches) pen.fillStyle = this.matches.has(frame) ? match : unmatched;
      else pen.fillStyle = frameColour(frame.kind, dark, frame.nameHash);
      pen.fillRect(x, y, filled, ROW - 1);
      if (frame === this.pointed) pen.strokeRect(x + 0.5, y + 0.5, filled - 1, ROW - 2);
      if (filled < LEAST_TEXT_WIDTH) continue;
      pen.fillStyle = ink;
      this.label(pen, frame, x + TEXT_MARGIN, y + ROW / 2, filled - 2 * TEXT_MARGIN);
    }
  }

  /** The name, and then the share of the whole, where there is room and it is news. */
  private label(
    pen: CanvasRenderingContext2D,
    frame: Frame,
    x: number,
    y: number,
    room: number,
  ): void {
    const name = fit(pen, frame.name, room);
    pen.fillText(name, x, y);
    if (!this.root || !frame.parent || (frame.depth > 1 && frame.total === frame.parent.total))
      return;
    const share = percent(frame.total, this.root.total);
    const from = room - pen.measureText(share).width;
    if (from < pen.measureText(name).width + 2 * TEXT_MARGIN) return;
    pen.globalAlpha *= 0.6;
    pen.fillText(share, x + from, y);
  }

  private frameAt(event: MouseEvent): Frame | null {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW)];
    return (
      row?.find((box) => event.offsetX >= box.x && event.offsetX < box.x + box.width)?.frame ?? null
    );
  }

  private point(frame: Frame | null, x: number, y: number): void {
    this.events.point(frame, x, y);
    if (frame === this.pointed) return;
    this.pointed = frame;
    this.canvas.style.cursor = frame ? "pointer" : "";
    this.draw();
  }

  private neighbour(key: string): Box | undefined {
    const from = this.pointed;
    if (!from) return this.rows[this.zoomed?.depth ?? 0]?.[0];
    if (key === "ArrowUp")
      return this.rows[from.depth - 1]?.find((box) => box.frame === from.parent);
    if (key === "ArrowDown") {
      const callees = this.rows[from.depth + 1]?.filter((box) => box.frame.parent === from);
      return callees?.sort((a, b) => b.width - a.width)[0];
    }
    const row = this.rows[from.depth] ?? [];
    return row[row.findIndex((box) => box.frame === from) + (key === "ArrowLeft" ? -1 : 1)];
  }

  private press(event: KeyboardEvent): void {
    if (event.key === "Enter" && this.pointed) this.events.zoom(this.pointed);
    if (event.key === "Escape" && this.root) this.events.zoom(this.root);
    if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    event.preventDefault();
    const box = this.neighbour(event.key);
    if (!box) return;
    const { scroller } = this;
    const y = box.frame.depth * ROW;
    scroller.scrollTop = Math.min(y, Math.max(scroller.scrollTop, y + ROW - scroller.clientHeight));
    const corner = scroller.getBoundingClientRect();
    this.point(box.frame, corner.left + box.x, corner.top + y - scroller.scrollTop + ROW / 2);
  }
}
