// The heatmap's cells. Time runs up each column, and then on to the next.
import { el, penFor } from "../base/dom";
import { figure, moment } from "../base/format";
import type { Range } from "../base/range";
import { rateOf } from "../base/rates";
import { type Heatmap, NS_PER_MS } from "../base/replies";
import { canvasFont, isDark, themeColour } from "../base/theme";
import { paintRuler, RULER_HEIGHT } from "../widgets/ruler";
import { fact, hideTooltip, showTooltip } from "../widgets/tooltip";

const LEFT = 52;
const TOP = 6;
const LEVELS = 32;

/** For a share of the way from the coolest cell to the hottest. */
export function heatColour(share: number, dark: boolean): string {
  return dark
    ? `hsl(${-8 + 52 * share} ${35 + 60 * share}% ${17 + 50 * share}%)`
    : `hsl(${46 - 44 * share} ${96 - 16 * share}% ${92 - 54 * share}%)`;
}

/** Cells are numbered in order of time. */
export class HeatmapGrid {
  private readonly canvas = el("canvas", {
    id: "heatmap-canvas",
    tabIndex: 0,
    role: "application",
    ariaLabel: "Heatmap. Arrow keys move, Shift selects, and Enter shows the flame graph.",
  });
  private readonly overlay = el("canvas", "overlay");
  readonly root = el("div", { id: "heatmap" }, this.canvas, this.overlay);
  private map: Heatmap | null = null;
  private picked: Range | null = null;
  private cursor: number | null = null;
  /** Where a selection that is being made began. */
  private anchor: number | null = null;

  constructor(private readonly pick: (range: Range | null) => void) {
    const { canvas } = this;
    new ResizeObserver(() => {
      this.paint();
    }).observe(this.root);
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.anchor = this.cursor = this.cellAt(event);
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      this.point(this.cellAt(event), event.clientX, event.clientY);
    });
    canvas.addEventListener("pointerup", () => {
      if (this.anchor !== null) this.finish();
    });
    for (const leaving of ["pointerleave", "pointercancel", "blur"])
      canvas.addEventListener(leaving, () => {
        this.anchor = this.cursor = null;
        hideTooltip();
        this.paintSelection();
      });
    canvas.addEventListener("keydown", (event) => {
      this.press(event);
    });
  }

  show(map: Heatmap, picked: Range | null): void {
    this.map = map;
    this.picked = picked;
    this.paint();
  }

  /** The weights that get the coolest and the hottest colour. */
  get bounds(): [number, number] {
    const busy = (this.map?.columns.flat() ?? []).filter(Boolean).sort((a, b) => a - b);
    const [least = 0, most = 1] = [busy[Math.floor(busy.length / 100)], busy.at(-1)];
    // Over many hosts no cell is near 0, and a scale from there would hide every pattern.
    return [least < most / 4 || least === most ? 0 : least, most];
  }

  private get geometry() {
    const [columns, rows] = [this.map?.columns.length ?? 1, this.map?.rows ?? 1];
    const [width, height] = [
      this.root.clientWidth - LEFT,
      this.root.clientHeight - RULER_HEIGHT - TOP,
    ];
    const x = (column: number) => LEFT + Math.round((column * width) / columns);
    const y = (row: number) => TOP + Math.round(((rows - row) * height) / rows);
    return { columns, rows, width, height, x, y };
  }

  private timeOf(cell: number): number {
    return this.map
      ? Math.round(this.map.start / NS_PER_MS + (cell * this.map.step) / NS_PER_MS)
      : 0;
  }

  private cellAt({ offsetX, offsetY }: PointerEvent): number {
    const { columns, rows, width, height } = this.geometry;
    const within = (share: number, size: number) =>
      Math.min(Math.max(Math.floor(share * size), 0), size - 1);
    return (
      within((offsetX - LEFT) / width, columns) * rows + within(1 - (offsetY - TOP) / height, rows)
    );
  }

  private paint(): void {
    const { map, root } = this;
    if (!map || !root.clientWidth) return;
    const { columns, rows, width, height, x, y } = this.geometry;
    const pen = penFor(this.canvas, root.clientWidth, root.clientHeight);
    const colours = Array.from({ length: LEVELS + 1 }, (_, level) =>
      heatColour(level / LEVELS, isDark()),
    );
    const [least, most] = this.bounds;
    const [gap, idle] = [width / columns >= 8 ? 1 : 0, themeColour("lane")];
    for (const [column, cells] of map.columns.entries()) {
      if (!map.covered[column]) continue;
      for (const [row, weight] of cells.entries()) {
        const level = Math.max(Math.round((LEVELS * (weight - least)) / (most - least)), 0);
        pen.fillStyle = weight ? (colours[level] ?? idle) : idle;
        pen.fillRect(x(column), y(row + 1), x(column + 1) - x(column) - gap, y(row) - y(row + 1));
      }
    }
    paintRuler(
      pen,
      { since: this.timeOf(0), until: this.timeOf(columns * rows) },
      LEFT,
      width,
      TOP + height,
    );
    Object.assign(pen, {
      font: canvasFont(11),
      fillStyle: themeColour("muted"),
      textAlign: "right",
    });
    for (const share of [0, 0.5, 1])
      pen.fillText(`${(share * rows * map.step) / NS_PER_MS} ms`, LEFT - 6, y(share * rows));
    this.paintSelection();
  }

  /** Veils the cells outside the selection, and outlines the one at the cursor. */
  private paintSelection(): void {
    const { map, root, picked, anchor, cursor } = this;
    if (!map) return;
    const { columns, rows, width, height, x, y } = this.geometry;
    const pen = penFor(this.overlay, root.clientWidth, root.clientHeight);
    const cellOf = (time: number) => Math.round(((time - this.timeOf(0)) * NS_PER_MS) / map.step);
    const chosen =
      anchor !== null && cursor !== null
        ? [Math.min(anchor, cursor), Math.max(anchor, cursor) + 1]
        : picked && [cellOf(picked.since), cellOf(picked.until)];
    if (chosen) {
      const [from = 0, to = 0] = chosen;
      Object.assign(pen, { fillStyle: themeColour("card"), globalAlpha: 0.6 });
      pen.fillRect(LEFT, TOP, width, height);
      for (
        let column = Math.max(Math.floor(from / rows), 0);
        column * rows < to && column < columns;
        column++
      ) {
        const [low, high] = [Math.max(from - column * rows, 0), Math.min(to - column * rows, rows)];
        pen.clearRect(x(column), y(high), x(column + 1) - x(column), y(low) - y(high));
      }
    }
    if (cursor === null) return;
    const [column, row] = [Math.floor(cursor / rows), cursor % rows];
    Object.assign(pen, { strokeStyle: themeColour("text"), globalAlpha: 1 });
    pen.strokeRect(
      x(column) - 0.5,
      y(row + 1) - 0.5,
      x(column + 1) - x(column) + 1,
      y(row) - y(row + 1) + 1,
    );
  }

  private point(cell: number, x: number, y: number): void {
    const { map } = this;
    if (!map) return;
    this.cursor = cell;
    const column = Math.floor(cell / map.rows);
    const rate = rateOf(map.event, map.unit);
    const value = (rate.scale * (map.columns[column]?.[cell % map.rows] ?? 0)) / map.step;
    const reading = map.covered[column] ? `${figure(value)} ${rate.unit}` : "no data";
    showTooltip(
      x,
      y,
      el("div", "muted", moment(this.timeOf(cell), true)),
      fact(rate.title, reading),
    );
    this.paintSelection();
  }

  private finish(): void {
    const { cursor } = this;
    if (cursor === null) return;
    const anchor = this.anchor ?? cursor;
    this.anchor = null;
    this.picked = {
      since: this.timeOf(Math.min(anchor, cursor)),
      until: this.timeOf(Math.max(anchor, cursor) + 1),
    };
    this.pick(this.picked);
  }

  private press(event: KeyboardEvent): void {
    const { columns, rows, x, y } = this.geometry;
    const by = { ArrowUp: 1, ArrowDown: -1, ArrowRight: rows, ArrowLeft: -rows }[event.key];
    if (event.key === "Enter") this.finish();
    if (event.key === "Escape") this.pick(null);
    if (!by || event.altKey || event.metaKey) return;
    event.preventDefault();
    const cell =
      this.cursor === null ? 0 : Math.min(Math.max(this.cursor + by, 0), columns * rows - 1);
    this.anchor = event.shiftKey ? (this.anchor ?? this.cursor) : null;
    const corner = this.root.getBoundingClientRect();
    this.point(cell, corner.left + x(Math.floor(cell / rows) + 1), corner.top + y(cell % rows));
  }
}
