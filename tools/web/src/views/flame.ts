// The flame graph of the range and selector.
import { get, type Parameters } from "../base/api";
import { el } from "../base/dom";
import type { Change } from "../base/state";
import type { Control, Query, Result, View } from "../shell/view";
import { inlineToggle, pictureOf, ProfileCard, qualityOf, toggle } from "../widgets/profile";
import { WorkloadsCard } from "./workloads";

export function flameCard(title: string, scope?: () => Change): ProfileCard {
  const invert = toggle(
    "inverted",
    "invert",
    "Invert",
    "Put the innermost functions first, above their callers",
  );
  return new ProfileCard(title, [invert, inlineToggle()], scope);
}

export async function loadFlame(
  into: ProfileCard,
  { state, signal }: Query,
  parameters: Parameters,
) {
  const route = state.inverted ? "inverted" : "flamegraph";
  const graph = await get(route, parameters, signal);
  into.set(pictureOf(graph, Boolean(state.inverted)));
  const result: Result = {
    quality: { "": qualityOf(graph) },
    empty: !graph.samples,
    source: [route, parameters],
  };
  return { graph, result };
}

export class FlameView implements View {
  readonly title = "Flame graph";
  readonly controls: Control[] = ["range", "select", "event", "group", "filters"];
  readonly hasTimeline = true;
  readonly drawn: View["drawn"] = ["search", "zoom"];
  private readonly workloads = new WorkloadsCard();
  private readonly profile = flameCard("Flame graph");
  readonly root = el("div", "view", this.workloads.root, this.profile.root);

  async load(query: Query): Promise<Result> {
    const { graph, result } = await loadFlame(this.profile, query, query.stacks);
    this.workloads.show(graph);
    this.workloads.root.hidden = !graph.workloads?.length;
    return result;
  }

  draw(): void {
    this.profile.draw();
  }
}
