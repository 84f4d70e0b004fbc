// Paints one row of a flame graph.
import { percent } from "../base/format";
import type { Colouring, Dust, Placing } from "./flame_dust";
import { type Frame, plainName, type Row } from "./tree";

export const ROW = 20;

const LEAST_TEXT_WIDTH = 28;
const TEXT_MARGIN = 5;

export interface Look {
  colour: (frame: Frame) => string;
  matched: Colouring["matched"];
  /** What follows the name where there is room. By default it is the share of the whole. */
  remark?: (frame: Frame) => string;
}

export interface Brush extends Look, Placing, Colouring {
  pen: CanvasRenderingContext2D;
  dust: Dust;
  width: number;
  all: number;
  ink: string;
}

const letterWidths = new Map<string, number>();

/** The start of the text that fits, and its width. It adds up letters, as measuring is slow. */
function fit(pen: CanvasRenderingContext2D, text: string, room: number): [string, number] {
  const widthOf = (letter: string) => {
    let width = letterWidths.get(letter);
    if (width === undefined) letterWidths.set(letter, (width = pen.measureText(letter).width));
    return width;
  };
  const dots = widthOf("…");
  let [width, fitting] = [0, 0];
  for (const letter of text) {
    width += widthOf(letter);
    if (width > room) return [fitting ? `${text.slice(0, fitting)}…` : "", room];
    if (width + dots <= room) fitting += letter.length;
  }
  return [text, width];
}

/** A share is news unless it is the caller's. */
function share(frame: Frame, all: number): string {
  const repeats = !frame.parent || (frame.depth > 1 && frame.total === frame.parent.total);
  return repeats ? "" : percent(frame.total, all);
}

/** Where a name must be cut, its package says the least. */
function withoutPackage({ name, kind }: Frame): string {
  const start = kind === "java" ? /^(?:[a-z]\w*\.)+(?=[A-Z])/ : /^[\w.-]+\.\w+\/(?:[\w.-]+\/)*/;
  return plainName(name).replace(start, "");
}

function label(brush: Brush, frame: Frame, x: number, y: number, room: number): void {
  const { pen } = brush;
  let [name, used] = fit(pen, plainName(frame.name), room);
  const shorter = used === room && withoutPackage(frame);
  if (shorter && shorter !== frame.name) [name, used] = fit(pen, shorter, room);
  pen.fillStyle = brush.ink;
  pen.fillText(name, x, y);
  if (room - used < LEAST_TEXT_WIDTH) return;
  const [remark, width] = fit(pen, brush.remark?.(frame) ?? share(frame, brush.all), Infinity);
  if (used + width + 2 * TEXT_MARGIN > room) return;
  const alpha = pen.globalAlpha;
  pen.globalAlpha *= 0.62;
  pen.fillText(remark, x + room - width, y);
  pen.globalAlpha = alpha;
}

/** Its narrow frames wait in the brush's dust, until that is flushed. */
export function paintRow(brush: Brush, row: Row, y: number): void {
  const { pen, dust, from, scale, matched } = brush;
  for (const at of dust.add(row, brush, y, pen.globalAlpha)) {
    const frame = row.frames[at];
    if (!frame) continue;
    const left = (frame.left - from) * scale;
    const x = Math.round(Math.max(left, 0));
    const width = Math.round(Math.min(left + frame.total * scale, brush.width)) - x - 1;
    // The root never matches.
    if (matched)
      pen.fillStyle = frame.parent && matched[frame.nameAt] ? brush.match : brush.unmatched;
    else pen.fillStyle = brush.colour(frame);
    if (width > 0) pen.fillRect(x, y, width, ROW - 1);
    if (width >= LEAST_TEXT_WIDTH)
      label(brush, frame, x + TEXT_MARGIN, y + ROW / 2, width - 2 * TEXT_MARGIN);
  }
}
