// The line at the foot of the page that says what is missing from the view.
import { el, fill, part } from "../base/dom";
import { count, duration, percent } from "../base/format";
import type { Quality, Shortfalls } from "../base/replies";
import { badge } from "../widgets/card";
import { menu } from "../widgets/menu";

export const TOLERABLE_SHARE = 0.05; // Of a view, that is cut or unnamed.
const LOST = /^(lost|dropped|unreadable|unlabelled|unanswered)_/; // Others are only blemishes.
const OF_HOSTS = "On these hosts, whichever processes are selected.";

function counted([name, n]: [string, number]): string {
  return count(n, name.replaceAll("_", " "));
}

/** Gaps, and data that was lost outright. */
export function whatWasLost({ gaps = {}, losses }: Shortfalls): string[] {
  return [
    ...Object.entries(gaps).map(([why, time]) => `${duration(time)} not recorded: ${why}`),
    ...Object.entries(losses)
      .filter(([name]) => LOST.test(name))
      .map(counted),
  ];
}

/** Agents count these, but other sources of profiles do not. */
function reported(number: number | undefined, what: string): HTMLElement {
  return badge(number ? count(number, what) : `No ${what} reported`, "", OF_HOSTS);
}

function badges(quality: Quality): HTMLElement[] {
  const { total, cut_weight, unnamed_weight, losses } = quality;
  const share = (weight: number, what: string, explanation: string) =>
    badge(
      `${percent(weight, total)} ${what}`,
      weight > total * TOLERABLE_SHARE ? "poor" : "",
      explanation,
    );
  const lost = whatWasLost(quality).map((text) => badge(text, "poor", OF_HOSTS));
  return [
    ...(lost.length
      ? lost
      : [badge("Nothing lost", "good", "These snapshots report no lost samples and no gaps.")]),
    cut_weight === null
      ? reported(losses.truncated_stacks, "cut stacks")
      : share(cut_weight, "cut short", "Samples whose stack does not reach its root."),
    unnamed_weight === null
      ? reported(losses.unnamed_frames, "unnamed frames")
      : share(unnamed_weight, "unnamed", "Samples whose innermost frame has no name."),
  ];
}

function notesOf({ notices = [], losses, hidden_nodes }: Quality): string[] {
  return [
    ...notices,
    ...Object.entries(losses)
      .filter(([name]) => !LOST.test(name))
      .map(counted),
    ...(hidden_nodes ? [`${count(hidden_nodes, "tiny frames")} not drawn`] : []),
  ];
}

let notes: string[] = [];
const opener = el("button", { id: "notes-count", className: "badge" });
const notesMenu = menu(opener, () => [
  el("ul", { id: "notes-list" }, ...notes.map((note) => el("li", "", note))),
]);

export function showQuality(parts: Record<string, Quality> = {}): void {
  const all = Object.entries(parts);
  const holder = part("quality");
  fill(
    holder,
    ...all.flatMap(([name, quality]) => [name && el("b", "", name), ...badges(quality)]),
  );
  notes = all.flatMap(([name, quality]) =>
    notesOf(quality).map((note) => (name ? `${name}: ${note}` : note)),
  );
  opener.textContent = count(notes.length, "notes");
  notesMenu.hidden = !notes.length;
  if (!notesMenu.isConnected) holder.after(notesMenu);
}
