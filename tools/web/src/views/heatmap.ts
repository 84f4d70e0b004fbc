// Load by second and by part of a second, and the flame graph of the cells that are selected.
import { get } from "../base/api";
import { button, el, fill, setText, swatch } from "../base/dom";
import { duration, figure, span } from "../base/format";
import {
  fixedRange,
  length,
  MINUTE,
  parseInterval,
  type Range,
  SECOND,
  spellInterval,
} from "../base/range";
import { rateOf } from "../base/rates";
import { type Heatmap, NS_PER_MS } from "../base/replies";
import { navigate } from "../base/state";
import { isDark } from "../base/theme";
import type { Control, Query, Result, View } from "../shell/view";
import { bar, card } from "../widgets/card";
import { qualityOf } from "../widgets/profile";
import { flameCard, loadFlame } from "./flame";
import { heatColour, HeatmapGrid } from "./heatmap_grid";

const LONGEST = 5 * MINUTE; // More columns would be too thin to pick from.

export class HeatmapView implements View {
  readonly title = "Heatmap";
  readonly controls: Control[] = ["range", "select", "event", "group"];
  readonly hasTimeline = true;
  readonly drawn: View["drawn"] = ["search", "zoom"];
  private data: { map: Heatmap; whole: Range; range: Range; picked: Range | null } | null = null;
  private readonly selection = el("span", { id: "selection", className: "muted" });
  private readonly scale = el("span", "muted end scale");
  private readonly clear = button(
    "",
    () => {
      this.pick(null);
    },
    "Clear selection",
  );
  private readonly grid = new HeatmapGrid((range) => {
    this.pick(range);
  });
  private readonly profile = flameCard("Flame graph", () =>
    this.data ? fixedRange(this.data.picked ?? this.data.range) : {},
  );
  readonly root = el(
    "div",
    "view",
    card("Heatmap", "", bar("Heatmap", this.selection, this.scale, this.clear), this.grid.root),
    this.profile.root,
  );

  /** The range is fixed with it, or the cells would drift away from under it. */
  private pick(range: Range | null): void {
    if (range && this.data)
      navigate({ ...fixedRange(this.data.whole), pick: spellInterval(range), zoom: "" });
    else navigate({ pick: "" });
  }

  async load(query: Query): Promise<Result> {
    const { state, scope, range: whole, signal } = query;
    const isCut = length(whole) > LONGEST;
    const range = isCut
      ? { since: Math.ceil((whole.until - LONGEST) / SECOND) * SECOND, until: whole.until }
      : whole;
    const picked = parseInterval(state.pick);
    const parameters = { ...scope, ...fixedRange(range), event: state.event };
    const stacks = { ...query.stacks, ...fixedRange(picked ?? range) };
    const [map, { graph }] = await Promise.all([
      get("heatmap", parameters, signal),
      loadFlame(this.profile, query, stacks),
    ]);
    signal.throwIfAborted();
    this.data = { map, whole, range, picked };
    return {
      // Cells without samples name no event, and the timeline still needs one.
      quality: { "": { ...qualityOf(graph), event: graph.event || map.event } },
      empty: !map.samples && !isCut,
      marked: isCut ? range : undefined,
      downloads: { route: "profile", parameters: stacks },
      source: ["heatmap", parameters],
    };
  }

  draw(): void {
    if (!this.data) return;
    const { map, whole, range, picked } = this.data;
    const cut = range === whole ? "" : "The last 5 minutes of the range. ";
    const hint = `${cut}Each column is a second. Drag from one cell to another.`;
    setText(
      this.selection,
      picked ? `${duration(length(picked) * NS_PER_MS)} selected: ${span(picked)}` : hint,
    );
    this.clear.disabled = !picked;
    this.grid.show(map, picked);
    const rate = rateOf(map.event, map.unit);
    const [least, most] = this.grid.bounds.map((weight) =>
      figure((rate.scale * weight) / map.step),
    );
    const ramp = swatch(
      `linear-gradient(90deg, ${[0, 0.5, 1].map((share) => heatColour(share, isDark())).join()})`,
    );
    fill(this.scale, least, ramp, `${most ?? ""} ${rate.unit}`);
    this.profile.draw();
  }
}
