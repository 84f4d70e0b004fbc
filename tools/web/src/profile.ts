// The flame graph's card: summary, search, tooltip and legend.
import { ON_AND_OFF_CPU, type Flamegraph, type FrameKind, WAIT_EVENT } from "./api";
import { colourKey, element, find, part } from "./dom";
import { Flame } from "./flame";
import { count, percent, weight } from "./format";
import { frameColour, KINDS } from "./palette";
import { showQuality } from "./quality";
import { changeState, readState } from "./state";
import { isDark } from "./theme";
import { buildFrames, type Frame, frameId, search } from "./tree";

const TOOLTIP_GAP = 14;
const URL_DELAY = 200; // Browsers limit how often the history may change.

export class ProfileCard {
  private frames: Frame[] = [];
  private unit = "";
  private typing = 0;
  private readonly searchBox = find("search", HTMLInputElement);
  private readonly reset = find("reset", HTMLButtonElement);
  private readonly flame = new Flame(
    part("flame"),
    part("flame-extent"),
    find("flame-canvas", HTMLCanvasElement),
    {
      zoom: (frame) => {
        this.zoom(frameId(frame));
      },
      point: (frame, x, y) => {
        this.showTooltip(frame, x, y);
      },
    },
  );

  constructor() {
    this.reset.addEventListener("click", () => {
      this.zoom("");
    });
    this.searchBox.addEventListener("input", () => {
      this.draw();
      clearTimeout(this.typing);
      this.typing = setTimeout(() => {
        changeState({ search: this.searchBox.value }, "replace");
      }, URL_DELAY);
    });
    this.followUrl();
  }

  /** Whether new data would move something that the user is looking at closely. */
  get isInUse(): boolean {
    return !part("profile").hidden && (!this.reset.disabled || this.flame.isPointedAt);
  }

  show(graph: Flamegraph): void {
    this.frames = buildFrames(graph);
    this.unit = graph.unit;
    part("profile").hidden = false;
    const total = weight(this.frames[0]?.total ?? 0, graph.unit);
    const noun = graph.event === WAIT_EVENT ? "waits" : "samples";
    part("summary").textContent =
      graph.event === ON_AND_OFF_CPU
        ? `${total} ${graph.event}`
        : `${total} of ${graph.event} in ${count(graph.samples, noun)}`;
    showQuality(graph);
    this.draw();
  }

  hide(): void {
    this.frames = [];
    part("profile").hidden = part("tooltip").hidden = true;
  }

  followUrl(): void {
    this.searchBox.value = readState().search;
    this.draw();
  }

  draw(): void {
    const [root] = this.frames;
    if (!root) return;
    const { zoom } = readState();
    const depth = parseInt(zoom);
    const zoomed =
      this.frames.find((frame) => frame.depth === depth && frameId(frame) === zoom) ?? root;
    const wanted = this.searchBox.value.trim();
    const matches = wanted ? search(this.frames, wanted) : null;
    const verdict = matches?.frames.size
      ? `${percent(matches.weight, root.total)} of all`
      : "No match";
    part("matches").textContent = matches ? verdict : "";
    this.reset.disabled = zoomed === root;
    part("live").classList.toggle("paused", zoomed !== root);
    part("live").textContent = zoomed === root ? "Live" : "Paused while zoomed";

    const present = new Set(this.frames.map((frame) => frame.kind));
    const kinds = (Object.keys(KINDS) as FrameKind[]).filter((kind) => present.has(kind));
    part("legend").replaceChildren(
      ...kinds.map((kind) => colourKey(frameColour(kind, isDark()), KINDS[kind].label)),
    );
    this.flame.show(root, zoomed, matches?.frames ?? null);
  }

  private zoom(id: string): void {
    changeState({ zoom: id });
    this.draw();
  }

  private showTooltip(frame: Frame | null, x: number, y: number): void {
    const tooltip = part("tooltip");
    tooltip.hidden = !frame;
    if (!frame) return;
    const all = this.frames[0]?.total ?? 0;
    const share = (value: number) => `${weight(value, this.unit)} (${percent(value, all)})`;
    tooltip.replaceChildren(
      element("strong", "", frame.name),
      element("div", "", `Total ${share(frame.total)} · Self ${share(frame.self)}`),
      element("div", "muted", frame.parent ? KINDS[frame.kind].label : "everything selected"),
    );
    const { width, height } = tooltip.getBoundingClientRect();
    const left = Math.max(Math.min(x + TOOLTIP_GAP, innerWidth - width - TOOLTIP_GAP), 0);
    const below = y + TOOLTIP_GAP + height < innerHeight;
    tooltip.style.translate = `${Math.round(left)}px ${Math.round(below ? y + TOOLTIP_GAP : y - TOOLTIP_GAP - height)}px`;
  }
}
