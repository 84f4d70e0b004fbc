// A flame graph's card: summary, search, zoom and legend.
import { button, type Child, colourKey, el, fill, input, setText } from "../base/dom";
import { count, percent, weight } from "../base/format";
import {
  type Flamegraph,
  type FrameKind,
  ON_AND_OFF_CPU,
  type Quality,
  WAIT_EVENT,
} from "../base/replies";
import { bindSearch, type Change, link, navigate, readState, type State } from "../base/state";
import { isDark } from "../base/theme";
import { bar, card } from "./card";
import { Flame } from "./flame";
import type { Look } from "./flame_paint";
import { frameColour, KINDS, SHADES } from "./palette";
import { fact } from "./tooltip";
import {
  buildTree,
  findFrame,
  type Frame,
  frameId,
  type Matches,
  plainName,
  search,
  type Tree,
} from "./tree";

/** A tree, and how to colour and describe it. */
export interface Picture extends Omit<Look, "matched"> {
  tree: Tree;
  summary: string;
  describe: (frame: Frame) => Child[];
  legend: () => Child[];
}

export function summarise({ event, unit, total, samples }: Quality): string {
  if (!samples) return "No samples";
  if (event === ON_AND_OFF_CPU) return `${weight(total, unit)} ${event}`;
  return `${weight(total, unit)} of ${event} in ${count(samples, event === WAIT_EVENT ? "waits" : "samples")}`;
}

export function qualityOf(graph: Flamegraph): Quality {
  return { ...graph, total: graph.nodes[0]?.[3] ?? 0 };
}

const shades = new Map<number, string>();
const KIND_NAMES = Object.keys(KINDS) as FrameKind[];

export function colourByKind(frame: Frame): string {
  const dark = isDark();
  const key = ((frame.nameHash % SHADES) * 8 + KIND_NAMES.indexOf(frame.kind)) * 2 + Number(dark);
  let colour = shades.get(key);
  if (!colour) shades.set(key, (colour = frameColour(frame.kind, dark, frame.nameHash)));
  return colour;
}

export function kindKey(kind: FrameKind): HTMLElement {
  return colourKey(frameColour(kind, isDark()), KINDS[kind].label);
}

/** `all` is what shares are of. */
export function describeFrame(frame: Frame, all: number, unit: string, withSelf = true): Child[] {
  const share = (value: number) => `${weight(value, unit)} (${percent(value, all)})`;
  return [
    el("strong", "", plainName(frame.name)),
    fact("Total", share(frame.total)),
    withSelf && fact("Self", share(frame.self)),
    el("div", "muted", kindKey(frame.kind)),
  ];
}

export function pictureOf(graph: Flamegraph, inverted: boolean): Picture | null {
  const tree = buildTree(graph);
  return (
    tree && {
      tree,
      summary: summarise(qualityOf(graph)),
      colour: colourByKind,
      describe: (frame) => describeFrame(frame, tree.root.total, graph.unit, !inverted),
      legend: () => KIND_NAMES.filter((kind) => tree.kinds.has(kind)).map(kindKey),
    }
  );
}

/** A button for a part of the state that is "true" or absent. */
export function toggle(key: keyof State, id: string, label: string, title: string) {
  const press = () => {
    navigate({ [key]: readState()[key] ? "" : "true", zoom: "" });
  };
  const made = button({ id, title }, press, label);
  return { root: made, draw: () => (made.ariaPressed = String(Boolean(readState()[key]))) };
}

export function inlineToggle() {
  return toggle("no_inline", "no-inline", "Hide inlined", "Leave out functions that were inlined");
}

export class ProfileCard {
  readonly root: HTMLElement;
  private picture: Picture | null = null;
  private found: { tree: Tree; text: string; matches: Matches } | null = null;
  /** What the foot was drawn for. Each key of a search would otherwise lay it out again. */
  private footed: { zoomed: Frame; id: string; dark: boolean } | null = null;
  private readonly summary = el("span", { id: "summary", className: "muted" });
  private readonly verdict = el("span", { id: "matches", className: "end", role: "status" });
  private readonly searchBox = input("Search functions", {
    id: "search",
    type: "search",
    placeholder: "Search functions",
  });
  private readonly followSearch = bindSearch(this.searchBox);
  private readonly reset = button(
    { id: "reset" },
    () => {
      navigate({ zoom: "" });
    },
    "Reset zoom",
  );
  private readonly focus = el("span", { id: "zoomed" });
  private readonly legend = el("span", { id: "legend", className: "muted end" });
  private readonly flame = new Flame({
    id: "flame",
    label: "Flame graph",
    choose: (frame) => {
      navigate({ zoom: frameId(frame) });
    },
    open: (frame) => {
      if (frame.kind !== "group") navigate(this.callsOf(frame));
    },
    describe: (frame) => this.picture?.describe(frame) ?? [],
  });

  /** `scope` is the range and selector of the picture, where those are not the page's. */
  constructor(
    title: string,
    private readonly toggles: ReturnType<typeof toggle>[],
    private readonly scope: () => Change = () => ({}),
  ) {
    const buttons = el("span", "joined", ...toggles.map((each) => each.root));
    const head = bar(title, this.summary, this.verdict, this.searchBox, buttons, this.reset);
    this.root = card(
      title,
      "grow",
      head,
      this.flame.root,
      el("div", "bar foot", this.focus, this.legend),
    );
    this.root.id = "profile";
    this.searchBox.addEventListener("input", () => {
      this.draw();
    });
    this.searchBox.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.zoomToMatch(event.shiftKey ? -1 : 1);
    });
  }

  set(picture: Picture | null): void {
    this.picture = picture;
  }

  draw(): void {
    const { picture } = this;
    if (!picture) return;
    const { tree } = picture;
    this.followSearch();
    const zoomed = findFrame(tree, readState().zoom);
    const matches = this.matches(tree);
    const verdict = matches?.outermost.length
      ? `${percent(matches.weight, tree.root.total)} of all`
      : "No match";
    setText(this.verdict, matches ? verdict : "");
    setText(this.summary, picture.summary);
    this.reset.disabled = !readState().zoom;
    for (const each of this.toggles) each.draw();
    this.drawFoot(picture, zoomed);
    this.flame.show(tree, zoomed, {
      colour: picture.colour,
      remark: picture.remark,
      matched: matches?.named ?? null,
    });
  }

  private drawFoot(picture: Picture, zoomed: Frame): void {
    const [was, id] = [this.footed, readState().zoom];
    if (zoomed === was?.zoomed && id === was.id && isDark() === was.dark) return;
    this.footed = { zoomed, id, dark: isDark() };
    const hint = id
      ? "The frame that was zoomed to is not in this graph"
      : "Click a frame to zoom in";
    fill(this.legend, ...(zoomed.total ? picture.legend() : []));
    fill(
      this.focus,
      zoomed.parent
        ? el("code", "", plainName(zoomed.name))
        : zoomed.total > 0 && el("span", "muted", hint),
      zoomed.kind !== "group" && link("", this.callsOf(zoomed), "Callers and callees"),
    );
  }

  private callsOf(frame: Frame): Change {
    return { ...this.scope(), view: "functions", function: frame.name };
  }

  private matches(tree: Tree): Matches | null {
    const text = this.searchBox.value.trim();
    if (!text) return null;
    if (this.found?.tree !== tree || this.found.text !== text)
      this.found = { tree, text, matches: search(tree, text) };
    return this.found.matches;
  }

  /** From the widest to the narrowest. */
  private zoomToMatch(by: number): void {
    const tree = this.picture?.tree;
    if (!tree) return;
    const all = (this.matches(tree)?.outermost ?? [])
      .flatMap((at) => tree.frames[at] ?? [])
      .sort((a, b) => b.total - a.total);
    const at = all.indexOf(findFrame(tree, readState().zoom));
    const next = all.at(at < 0 ? 0 : (at + by) % all.length);
    if (next) navigate({ search: this.searchBox.value, zoom: frameId(next) });
  }
}
