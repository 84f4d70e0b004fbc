// A flame graph that can be pointed at, walked and zoomed. The canvas is only as tall as its
// scrolling box, and pointing moves an outline and paints nothing.
import { type Child, el, penFor } from "../base/dom";
import { canvasFont, themeColour } from "../base/theme";
import { FrameColours } from "./flame_colours";
import { Dust } from "./flame_dust";
import { type Look, paintRow, ROW } from "./flame_paint";
import { hideTooltip, showTooltip } from "./tooltip";
import { firstAfter, type Frame, type Row, type Tree } from "./tree";

const ZOOM_TIME = 180;
const FAINTEST = 0.2; // Pixels of a frame that can be seen alone.
const LEAST_STOP = 2; // Pixels of a frame that the arrow keys stop at.
const stillness = matchMedia("(prefers-reduced-motion)");

export interface FlameOptions {
  id: string;
  label: string;
  /** The root is at the bottom. */
  upward?: boolean;
  /** For a click or Enter, and with the root for Escape. */
  choose: (frame: Frame) => void;
  /** For the key C. */
  open?: (frame: Frame) => void;
  describe: (frame: Frame) => Child[];
}

/** The weights that the canvas spans. */
interface Extent {
  left: number;
  total: number;
}

export class Flame {
  readonly root: HTMLElement;
  private readonly canvas = el("canvas", { tabIndex: 0, role: "application" });
  private readonly outline = el("div", { className: "outline", hidden: true });
  private readonly sheet = el("div", "sheet", this.canvas, this.outline);
  private shown: { tree: Tree; zoomed: Frame; look: Look; colours: FrameColours } | null = null;
  private dust = new Dust(1, 1);
  private extent: Extent = { left: 0, total: 1 };
  private depths = 0;
  /** How far it is scrolled from the bottom, which an upward graph keeps as its size changes. */
  private fromEnd = 0;
  private boxHeight = 0;
  private pointed: Frame | null = null;
  /** While a zoom glides, it paints each frame, so nothing else needs to. */
  private animation = 0;

  constructor(private readonly options: FlameOptions) {
    const { canvas } = this;
    this.root = el("div", { id: options.id, className: "flame" }, this.sheet);
    canvas.id = `${options.id}-canvas`;
    canvas.ariaLabel = `${options.label}. Arrow keys move, and Enter chooses.`;
    new ResizeObserver(() => {
      this.layOut();
    }).observe(this.root);
    this.root.addEventListener("scroll", () => {
      // A scroll is reported before a change of size that came after it.
      const { scrollHeight, scrollTop, clientHeight } = this.root;
      if (clientHeight === this.boxHeight) this.fromEnd = scrollHeight - scrollTop - clientHeight;
      if (!this.animation) this.paint();
    });
    canvas.addEventListener("pointermove", (event) => {
      this.point(this.frameAt(event), event.clientX, event.clientY);
    });
    for (const leaving of ["pointerleave", "blur"])
      canvas.addEventListener(leaving, () => {
        this.point(null);
      });
    canvas.addEventListener("click", (event) => {
      const frame = this.frameAt(event);
      if (frame) options.choose(frame);
    });
    canvas.addEventListener("keydown", (event) => {
      this.press(event);
    });
  }

  show(tree: Tree, zoomed: Frame, look: Look): void {
    const was = this.shown;
    const colours = was?.colours.suits(tree, look.colour)
      ? was.colours
      : new FrameColours(tree, look.colour);
    this.shown = { tree, zoomed, look, colours };
    if (tree !== was?.tree) this.point(null);
    if (zoomed.pathHash !== was?.zoomed.pathHash) this.fromEnd = 0;
    cancelAnimationFrame(this.animation);
    this.animation = 0;
    if (tree === was?.tree && zoomed !== was.zoomed && !stillness.matches) this.glide(zoomed);
    else this.extent = zoomed;
    if (zoomed === was?.zoomed) this.paint();
    else this.layOut();
    if (zoomed.pathHash !== was?.zoomed.pathHash) this.reveal(zoomed);
    this.moveOutline();
  }

  private glide(to: Extent): void {
    const [from, began] = [this.extent, performance.now()];
    const advance = () => {
      const left = Math.max(1 - (performance.now() - began) / ZOOM_TIME, 0) ** 3;
      const total = to.total * (from.total / to.total) ** left;
      // The edges move with the width, so that the chosen frame stays in sight.
      const way = from.total === to.total ? left : (total - to.total) / (from.total - to.total);
      this.extent = { left: to.left + (from.left - to.left) * way, total };
      this.paint();
      this.animation = left ? requestAnimationFrame(advance) : 0;
    };
    this.animation = requestAnimationFrame(advance);
  }

  /** Pixels for each unit of weight, once a zoom has ended. */
  private get scale(): number {
    return this.root.clientWidth / (this.shown?.zoomed.total || 1);
  }

  private get height(): number {
    return Math.max(this.depths * ROW, this.options.upward ? this.root.clientHeight : 0);
  }

  private topOf(depth: number): number {
    return this.options.upward ? this.height - (depth + 1) * ROW : depth * ROW;
  }

  private depthAt(y: number): number {
    return Math.floor((this.options.upward ? this.height - y : y) / ROW);
  }

  private layOut(): void {
    if (!this.shown || !this.root.clientWidth) return;
    const { tree, zoomed } = this.shown;
    const { scale } = this;
    // Frames that are each too faint to see can make a strip together.
    const shows = ({ frames, lefts, totals }: Row) => {
      const end = zoomed.left + zoomed.total;
      let filled = 0;
      for (let at = firstAfter(frames, zoomed.left); (lefts[at] ?? end) < end; at++) {
        const width = (totals[at] ?? 0) * scale;
        if (width >= FAINTEST || (filled += width) >= LEAST_STOP) return true;
      }
      return false;
    };
    const hidden = tree.rows.findIndex((row, depth) => depth > zoomed.depth && !shows(row));
    this.depths = hidden < 0 ? tree.rows.length : hidden;
    this.sheet.style.height = `${this.height}px`;
    this.boxHeight = this.root.clientHeight;
    if (this.options.upward)
      this.root.scrollTop = this.height - this.root.clientHeight - this.fromEnd;
    if (!this.animation) this.paint();
  }

  private paint(): void {
    const { clientWidth: width, clientHeight, scrollTop } = this.root;
    if (!this.shown || !width) return;
    const { tree, zoomed, look, colours } = this.shown;
    const height = Math.min(clientHeight, this.height);
    const pen = penFor(this.canvas, width, height);
    pen.font = canvasFont(12);
    const rows = Math.ceil(height / ROW) + 2;
    if (this.dust.width !== width || this.dust.rows < rows) this.dust = new Dust(width, rows);
    const brush = {
      ...look,
      pen,
      dust: this.dust,
      colours,
      width,
      from: this.extent.left,
      scale: width / (this.extent.total || 1),
      all: tree.root.total,
      ink: themeColour("frame-text"),
      match: themeColour("match"),
      unmatched: themeColour("unmatched"),
    };
    const edges = [this.depthAt(scrollTop), this.depthAt(scrollTop + height)];
    for (let depth = Math.min(...edges); depth <= Math.max(...edges); depth++) {
      pen.globalAlpha = depth < zoomed.depth ? 0.5 : 1;
      const row = tree.rows[depth];
      if (row) paintRow(brush, row, this.topOf(depth) - scrollTop);
    }
    this.dust.flush(pen, ROW - 1);
  }

  private frameAt(event: MouseEvent): Frame | null {
    if (!this.shown) return null;
    const row =
      this.shown.tree.rows[this.depthAt(event.offsetY + this.root.scrollTop)]?.frames ?? [];
    const weight = this.shown.zoomed.left + event.offsetX / this.scale;
    const frame = row[firstAfter(row, weight)];
    return frame && frame.left <= weight ? frame : null;
  }

  private edgesOf(frame: Frame): [left: number, right: number] {
    const left = (frame.left - (this.shown?.zoomed.left ?? 0)) * this.scale;
    return [Math.max(left, 0), Math.min(left + frame.total * this.scale, this.root.clientWidth)];
  }

  private moveOutline(): void {
    this.outline.toggleAttribute("hidden", !this.pointed);
    if (!this.pointed) return;
    const [left, right] = this.edgesOf(this.pointed).map(Math.round) as [number, number];
    this.outline.style.translate = `${left}px ${this.topOf(this.pointed.depth)}px`;
    this.outline.style.width = `${Math.max(right - left - 1, 2)}px`;
  }

  /** x and y are in the window. */
  private point(frame: Frame | null, x = 0, y = 0): void {
    const isNew = frame !== this.pointed;
    if (frame) showTooltip(x, y, ...(isNew ? this.options.describe(frame) : []));
    else if (isNew) hideTooltip();
    if (!isNew) return;
    this.pointed = frame;
    this.canvas.style.cursor = frame ? "pointer" : "";
    this.moveOutline();
  }

  private reveal(frame: Frame): void {
    const [box, y] = [this.root, this.topOf(frame.depth)];
    box.scrollTop = Math.min(y, Math.max(box.scrollTop, y + ROW - box.clientHeight));
  }

  private neighbour(key: string): Frame | null | undefined {
    const from = this.pointed;
    if (!from || !this.shown) return this.shown?.zoomed;
    if (key === (this.options.upward ? "ArrowDown" : "ArrowUp")) return from.parent;
    const inSight = (depth: number) =>
      this.shown?.tree.rows[depth]?.frames.filter((frame) => {
        const [left, right] = this.edgesOf(frame);
        return frame === from || right - left >= LEAST_STOP;
      }) ?? [];
    if (key === "ArrowLeft" || key === "ArrowRight") {
      const row = inSight(from.depth);
      return row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
    }
    const callees = inSight(from.depth + 1).filter((frame) => frame.parent === from);
    return callees.sort((a, b) => b.total - a.total)[0];
  }

  private press(event: KeyboardEvent): void {
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    if (event.key === "Enter" && this.pointed) this.options.choose(this.pointed);
    if (event.key === "c" && this.pointed) this.options.open?.(this.pointed);
    if (event.key === "Escape" && this.shown) this.options.choose(this.shown.tree.root);
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const frame = this.neighbour(event.key);
    if (!frame) return;
    this.reveal(frame);
    const corner = this.root.getBoundingClientRect();
    const y = this.topOf(frame.depth) - this.root.scrollTop + ROW / 2;
    this.point(frame, corner.left + this.edgesOf(frame)[0], corner.top + y);
  }
}
