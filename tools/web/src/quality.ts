// The line under the flame graph that says what is missing from it.
import type { Flamegraph } from "./api";
import { element, part } from "./dom";
import { count, duration, percent } from "./format";

const TOLERABLE_SHARE = 0.05; // Of the graph, that is cut or unnamed.
const LOST = /^(lost|dropped|unreadable|unlabelled)_/; // Other losses are only blemishes.

function badge(text: string, poor: boolean, explanation: string): HTMLElement {
  const made = element("span", poor ? "badge poor" : "badge", text);
  made.title = explanation;
  return made;
}

export function showQuality(graph: Flamegraph): void {
  const total = graph.nodes[0]?.[3] ?? 0;
  const share = (weight: number, what: string, explanation: string) =>
    badge(`${percent(weight, total)} ${what}`, weight > total * TOLERABLE_SHARE, explanation);
  const losses = Object.entries(graph.losses);
  const counted = ([name, n]: [string, number]) => count(n, name.replaceAll("_", " "));
  const lost = [
    ...Object.entries(graph.gaps).map(([why, time]) => `${duration(time)} not recorded: ${why}`),
    ...losses.filter(([name]) => LOST.test(name)).map(counted),
  ];
  part("quality").replaceChildren(
    ...(lost.length
      ? lost.map((text) => badge(text, true, "On these hosts, whichever processes are selected."))
      : [badge("Nothing lost", false, "These snapshots report no lost samples and no gaps.")]),
    share(graph.cut_weight, "cut short", "Samples whose stack does not reach its root."),
    share(graph.unnamed_weight, "unnamed", "Samples whose innermost frame has no name."),
  );

  const notes = [
    ...graph.notices,
    ...losses.filter(([name]) => !LOST.test(name)).map(counted),
    ...(graph.hidden_nodes ? [`${count(graph.hidden_nodes, "tiny frames")} not drawn`] : []),
  ];
  part("notes").hidden = !notes.length;
  part("notes-count").textContent = count(notes.length, "notes");
  part("notes-list").replaceChildren(...notes.map((note) => element("li", "", note)));
}
