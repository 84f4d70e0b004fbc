// Puts the page together.
import { explain } from "./base/api";
import { button, el, part } from "./base/dom";
import { JOB_LABEL } from "./base/replies";
import { withTerms } from "./base/selector";
import { signOut } from "./base/session";
import { link, onNavigate, readState, type State } from "./base/state";
import { startTheme, switchTheme } from "./base/theme";
import { downloadMenu } from "./shell/downloads";
import { showKeys, startKeys } from "./shell/keys";
import { Loader } from "./shell/loader";
import { showLine } from "./shell/message";
import { askForSnapshot } from "./shell/trigger";
import type { View } from "./shell/view";
import { DiffView } from "./views/diff";
import { FlameView } from "./views/flame";
import { FunctionsView } from "./views/functions";
import { GpusView } from "./views/gpus";
import { HeatmapView } from "./views/heatmap";
import { NodesView } from "./views/nodes";
import { OverviewView } from "./views/overview";
import { SnapshotsView } from "./views/snapshots";
import { ThreadsView } from "./views/threads";
import { icon, iconButton } from "./widgets/icons";

function refresh(): void {
  loader.refresh();
}

const overview = new OverviewView();
const views = new Map<string, View>([
  ["overview", overview],
  ["flame", new FlameView()],
  ["functions", new FunctionsView()],
  ["diff", new DiffView()],
  ["threads", new ThreadsView()],
  ["heatmap", new HeatmapView()],
  ["gpus", new GpusView()],
  ["nodes", new NodesView(refresh)],
  ["snapshots", new SnapshotsView(refresh)],
]);

function viewOf(state: State): View {
  return views.get(state.view) ?? overview;
}

const tabs = [...views].map(([id, view]) => {
  const change = () => {
    const { select } = readState();
    return {
      view: id,
      select: view.controls.includes("filters") ? select : withTerms(select, { [JOB_LABEL]: null }),
    };
  };
  return { view, tab: link("", change, view.title) };
});

function showTab(): void {
  const state = readState();
  const current = viewOf(state);
  const title = [current.title, state.name || state.select, "perfsnap"].filter(Boolean).join(" · ");
  if (title === document.title) return; // As after a zoom, which should lay nothing out here.
  document.title = title;
  for (const { view, tab } of tabs) tab.ariaCurrent = view === current ? "page" : null;
  tabs
    .find(({ view }) => view === current)
    ?.tab.scrollIntoView({ block: "nearest", inline: "center" });
}

function leave(): void {
  signOut().then(refresh, (failure: unknown) => {
    showLine("warning", `Signing out failed: ${explain(failure)}`);
  });
}

startTheme(() => {
  loader.draw();
});
part("tabs").append(...tabs.map(({ tab }) => tab));
part("actions").append(
  button(
    { id: "snapshot-now", ariaLabel: "Snapshot now" },
    askForSnapshot,
    icon("camera"),
    el("span", "", "Snapshot now"),
  ),
  button({ id: "sign-out", hidden: true }, leave, "Sign out"),
  Object.assign(iconButton("keys", "Keys", showKeys), { id: "keys" }),
  Object.assign(iconButton("theme", "Switch between light and dark", switchTheme), { id: "theme" }),
);
part("query").append(downloadMenu);
onNavigate(showTab);
showTab();
startKeys();
const loader = new Loader(viewOf);
