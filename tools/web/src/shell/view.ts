// What a view is given, and what it gives back.
import { get, type Parameters } from "../base/api";
import { fixedRange, type Range, rangeOf, resolveRange, stepFor } from "../base/range";
import type { Named, Quality, Series, Status, Timeline } from "../base/replies";
import type { State } from "../base/state";
import type { Message } from "./message";

const MOST_NAMED = "10000";

/** "filters" are those for waits and the state of GPUs. */
export type Control = "range" | "select" | "event" | "group" | "filters" | "threshold";

export interface Downloads {
  route: "profile" | "diff";
  parameters: Parameters;
}

export interface Result {
  /** For the line that says what is missing. A key names the part that it is about. */
  quality?: Record<string, Quality>;
  /** There is nothing to draw. For `true`, the page works out why. */
  empty?: boolean | Message;
  /** The part of the range that it shows, if not all. */
  marked?: Range;
  /** By default, the profile of the range and selector. */
  downloads?: Downloads;
  /** The route and parameters behind it, to save as JSON. */
  source: [route: string, parameters: Parameters];
}

export interface View {
  readonly title: string;
  readonly root: HTMLElement;
  readonly controls: Control[];
  readonly hasTimeline?: boolean;
  /** It shows the collector's state, which changes even when no samples arrive. */
  readonly isLive?: boolean;
  /** The parts of the state that need no new query. */
  readonly drawn: (keyof State)[];
  /** Fetches, and keeps what draw() needs. */
  load(query: Query): Promise<Result>;
  draw(): void;
}

export async function findNamed(name: string, signal: AbortSignal): Promise<Named> {
  const { named } = await get("named", { limit: MOST_NAMED }, signal);
  const entry = named.find((each) => each.name === name);
  if (!entry) throw new RangeError(`No snapshot is kept under the name "${name}".`);
  return entry;
}

/** One question to the collector, in the terms of its routes. */
export class Query {
  readonly range: Range;
  /** The range, name and selector. */
  readonly scope: Parameters;
  /** Those, and the filters that the view has controls for. */
  readonly filtered: Parameters;
  /** Those, and all else that shapes stacks. */
  readonly stacks: Parameters;
  readonly step: string;
  private asked: { timeline?: Promise<Timeline>; gpus?: Promise<Series[]> } = {};

  constructor(
    view: View,
    readonly state: State,
    readonly status: Status,
    readonly named: Named | null,
    readonly signal: AbortSignal,
  ) {
    const { name, select, min_wait, while_waiting_in, gpu, event, group_by, no_inline } = state;
    const gpu_threshold = gpu && state.gpu_threshold;
    const filters = view.controls.includes("filters") && {
      min_wait,
      while_waiting_in,
      gpu,
      gpu_threshold,
    };
    this.range =
      named && !state.until ? rangeOf(named.start, named.end) : resolveRange(state, status);
    this.scope = { ...fixedRange(this.range), name, select };
    this.filtered = { ...this.scope, ...filters };
    this.stacks = { ...this.filtered, event, group_by, no_inline };
    this.step = `${stepFor(this.range)}ms`;
  }

  timeline(): Promise<Timeline> {
    return (this.asked.timeline ??= get(
      "timeline",
      { ...this.filtered, step: this.step },
      this.signal,
    ));
  }

  /** Each GPU's utilization, in the timeline's steps. */
  gpus(): Promise<Series[]> {
    const { gpu, gpu_threshold } = this.filtered;
    const parameters = {
      ...this.scope,
      gpu,
      gpu_threshold,
      step: this.step,
      counter: "gpu_utilization",
    };
    return (this.asked.gpus ??= get("series", parameters, this.signal).then(
      ({ series }) => series,
    ));
  }
}
