// The menu that saves what is shown.
import { download, explain, type Parameters } from "../base/api";
import { el } from "../base/dom";
import { HOUR, MINUTE } from "../base/range";
import { openDialog } from "../widgets/dialog";
import { icon } from "../widgets/icons";
import { menu, menuItem } from "../widgets/menu";
import type { Downloads, Result } from "./view";

const LONGEST_IN_FULL = HOUR + 2 * MINUTE;

const FORMATS: Record<Downloads["route"], [format: string, label: string, hint: string][]> = {
  profile: [
    ["pprof", "pprof", "go tool pprof"],
    ["folded", "Folded text", "flamegraph.pl"],
    ["speedscope", "Speedscope", ""],
    ["svg", "SVG", "a picture"],
    ["html", "HTML page", "works offline"],
    ["top", "Top table", "text"],
    ["otlp", "OTLP", "OpenTelemetry"],
    ["snap", "Snapshot", "for perfsnap"],
    ["go-pgo", "Go PGO", "of one binary"],
    ["clang-pgo", "clang PGO", "of one binary"],
  ],
  diff: [
    ["top", "Ranked table", "text"],
    ["folded", "Folded text", "both sides"],
    ["svg", "SVG", "a picture"],
    ["html", "HTML page", "works offline"],
  ],
};

let offered: (Required<Pick<Result, "downloads">> & Pick<Result, "source">) | null = null;
let running = 0;

function saver(route: string, parameters: Parameters, name: string): () => void {
  return () => {
    opener.ariaBusy = String(++running > 0);
    download(route, parameters, name)
      .catch((failure: unknown) => {
        // A line of warning would go with the next refresh.
        openDialog(
          "The download failed",
          el("p", { className: "problem", role: "alert" }, explain(failure)),
        );
      })
      .finally(() => (opener.ariaBusy = String(--running > 0)));
  };
}

function items(): HTMLElement[] {
  if (!offered) return [];
  const { route, parameters: whole } = offered.downloads;
  // Only with few labels and no times can rollups answer.
  const isLong =
    route === "profile" &&
    Date.parse(whole.until ?? "") - Date.parse(whole.since ?? "") > LONGEST_IN_FULL;
  const labels = ["service", whole.group_by].filter(Boolean).join();
  const parameters = isLong ? { ...whole, times: "false", labels } : whole;
  const [source, asked] = offered.source;
  return [
    ...FORMATS[route].map(([format, label, hint]) =>
      menuItem(label, hint, saver(route, { ...parameters, format }, `${route}.${format}`)),
    ),
    menuItem("JSON", "this view's data", saver(source, asked, `${source}.json`)),
  ];
}

const opener = el(
  "button",
  { id: "download", className: "square", title: "Download", ariaLabel: "Download", disabled: true },
  icon("download"),
);

export const downloadMenu = menu(opener, items);

export function offerDownloads(what: typeof offered): void {
  offered = what;
  opener.disabled = !what;
}
