// A time axis for canvases that uPlot does not draw.
import { tickLabel } from "../base/format";
import { length, type Range, SECOND } from "../base/range";
import { canvasFont, themeColour } from "../base/theme";

export const RULER_HEIGHT = 22;
const TICK_ROOM = 110;
const STEPS = [
  0.001, 0.005, 0.02, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800,
  21600, 86400,
];

/** Writes round times below `y`, across `width` from `left`. Returns where they are. */
export function paintRuler(
  pen: CanvasRenderingContext2D,
  range: Range,
  left: number,
  width: number,
  y: number,
): number[] {
  const least = (length(range) * Math.min(TICK_ROOM, width / 3)) / Math.max(width, 1);
  const step =
    STEPS.map((seconds) => seconds * SECOND).find((each) => each >= least) ??
    Math.ceil(least / 864e5) * 864e5;
  const zone = new Date(range.since).getTimezoneOffset() * 60 * SECOND;
  const places = [];
  pen.save();
  Object.assign(pen, {
    font: canvasFont(11),
    fillStyle: themeColour("muted"),
    textAlign: "center",
  });
  for (
    let time = Math.ceil((range.since - zone) / step) * step + zone;
    time < range.until;
    time += step
  ) {
    const x = left + ((time - range.since) / length(range)) * width;
    const text = tickLabel(time, step);
    const half = pen.measureText(text).width / 2;
    if (x - half >= 0 && x + half <= left + width) pen.fillText(text, x, y + RULER_HEIGHT / 2);
    places.push(Math.round(x));
  }
  pen.restore();
  return places;
}
