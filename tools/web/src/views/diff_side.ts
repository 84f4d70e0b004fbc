// One side of a diff: its range, its selector, and a timeline to drag on.
import { get, type Parameters } from "../base/api";
import { el, follow, input } from "../base/dom";
import { span } from "../base/format";
import {
  DAY,
  fixedRange,
  length,
  parseInterval,
  type Range,
  rangeOf,
  shifted,
  spellInterval,
  stepFor,
  tidy,
} from "../base/range";
import type { Named, Timeline } from "../base/replies";
import { navigate, readState, type State } from "../base/state";
import { completeSelector } from "../shell/completion";
import { shownScope } from "../shell/controls";
import { eventChart } from "../shell/timeline";
import { findNamed, type Query } from "../shell/view";
import { card } from "../widgets/card";
import { Chart } from "../widgets/chart";
import { LINE_COLOURS } from "../widgets/palette";
import { RangePicker } from "../widgets/range_picker";

export const NAMED = "name:"; // Starts a side that is a named snapshot.
const MOST_NAMED = "5";

type Which = "before" | "after";

function middle(range: Range): number {
  return tidy({ since: range.since, until: Math.round(range.since + length(range) / 2) }).until;
}

/** Sides that follow the page's range. */
const PARTS = new Map<string, [label: string, of: (range: Range) => Range]>([
  ["first", ["First half", (range) => ({ since: range.since, until: middle(range) })]],
  ["second", ["Second half", (range) => ({ since: middle(range), until: range.until })]],
  ["all", ["Whole range", (range) => range]],
  ["previous", ["The range before", (range) => shifted(range, -length(range))]],
  ["1d", ["A day earlier", (range) => shifted(range, -DAY)]],
  ["7d", ["A week earlier", (range) => shifted(range, -7 * DAY)]],
]);

/** By default the halves of the range are compared, unless something else tells the sides apart. */
export function sideOf(state: State, which: Which): string {
  const other = state[which === "before" ? "after" : "before"];
  const differ =
    state.before_select !== state.after_select ||
    other.startsWith(NAMED) ||
    ["previous", "1d", "7d"].includes(other);
  return state[which] || (differ ? "all" : which === "before" ? "first" : "second");
}

export interface Side {
  label: string;
  range: Range;
  name: string;
  select: string;
}

export async function resolveSide({ state, range, signal }: Query, which: Which): Promise<Side> {
  const text = sideOf(state, which);
  const select = state[`${which}_select`] || state.select;
  if (text.startsWith(NAMED)) {
    const { name, start, end } = await findNamed(text.slice(NAMED.length), signal);
    return { label: name, range: rangeOf(start, end), name, select };
  }
  const part = PARTS.get(text);
  const own = part?.[1](range) ?? parseInterval(text);
  if (!own)
    throw new RangeError(`"${text}" is not a range, such as 2026-01-31T09:00Z/2026-01-31T10:00Z.`);
  // Beyond a named snapshot, there is the regular data.
  const name = own.since < range.until && own.until > range.since ? state.name : "";
  return { label: part?.[0] ?? span(own), range: own, name, select };
}

export class SideCard {
  readonly root: HTMLElement;
  private data: { side: Side; around: Range; timeline: Timeline } | null = null;
  private named: Named[] = [];
  private readonly picker: RangePicker;
  private readonly selector: HTMLInputElement;
  private readonly chart: Chart;

  constructor(
    private readonly which: Which,
    title: string,
  ) {
    const pick = (range: Range) => {
      navigate({ [which]: spellInterval(range) });
    };
    const preset = (value: string, label: string, hint = "") => ({
      label,
      hint,
      run: () => {
        navigate({ [which]: value });
      },
    });
    const presets = () => [
      ...[...PARTS].map(([value, [label]]) => preset(value, label)),
      ...this.named.map(({ name }) => preset(NAMED + name, name, "snapshot")),
    ];
    const send = () => {
      navigate({ [`${which}_select`]: this.selector.value.trim() });
    };
    this.picker = new RangePicker(`${which}-range`, `${title}: time range`, presets, pick);
    this.selector = input(`${title}: selector`, { id: `${which}-select`, className: "code" });
    this.selector.addEventListener("change", send);
    this.chart = new Chart(`${which}-chart`, pick);
    const combo = completeSelector(this.selector, shownScope, send).root;
    combo.classList.add("wide");
    this.root = card(
      title,
      `side ${which}`,
      el("div", "bar", el("h2", "", title), this.picker.root, combo),
      this.chart.root,
    );
  }

  async load(query: Query, side: Side): Promise<void> {
    const inside =
      side.name === query.state.name &&
      side.range.since < query.range.until &&
      side.range.until > query.range.since;
    const around = inside
      ? {
          since: Math.min(query.range.since, side.range.since),
          until: Math.max(query.range.until, side.range.until),
        }
      : side.range;
    const parameters: Parameters = {
      ...query.filtered,
      ...fixedRange(around),
      name: side.name,
      select: side.select,
      step: `${stepFor(around)}ms`,
    };
    const [timeline, { named }] = await Promise.all([
      get("timeline", parameters, query.signal),
      get("named", { limit: MOST_NAMED }, query.signal),
    ]);
    query.signal.throwIfAborted();
    this.data = { side, around, timeline };
    this.named = named;
  }

  draw(event: string): void {
    if (!this.data) return;
    const { side, around, timeline } = this.data;
    const state = readState();
    this.picker.show(side.label, side.range);
    this.selector.placeholder = state.select || "Everything, or a selector of its own";
    follow(this.selector, state[`${this.which}_select`]);
    const colour = LINE_COLOURS[this.which === "before" ? 1 : 0];
    this.chart.show({ ...eventChart(timeline, around, event, colour).data, marked: side.range });
  }
}
