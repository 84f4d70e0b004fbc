// A trend, small enough for a row of a table.
import { svg } from "../base/dom";

const HEIGHT = 24;

/** It starts from 0, and reaches `top` or else the largest value. A null leaves a hole. */
export function sparkline(values: (number | null)[], colour: string, top = 0): Element {
  const most = Math.max(top, ...values.map((value) => value ?? 0)) || 1;
  let [line, area, run] = ["", "", ""];
  let from = 0;
  for (const [i, value] of [...values, null].entries()) {
    if (value !== null) {
      const y = (HEIGHT - 1 - (value / most) * (HEIGHT - 3)).toFixed(1);
      if (!run) [run, from] = [`${i},${y}`, i];
      run += ` ${i + 0.5},${y}${(values[i + 1] ?? null) === null ? ` ${i + 1},${y}` : ""}`;
    } else if (run) {
      line += `M${run}`;
      area += `M${run}V${HEIGHT}H${from}z`;
      run = "";
    }
  }
  const box = { viewBox: `0 0 ${values.length || 1} ${HEIGHT}`, preserveAspectRatio: "none" };
  return svg(
    "svg",
    { class: "sparkline", "aria-hidden": "true", ...box },
    svg("path", { d: area, fill: colour, opacity: "0.16" }),
    svg("path", { d: line, fill: "none", stroke: colour, "vector-effect": "non-scaling-stroke" }),
  );
}
