// Named snapshots, which are kept, and the spans of the range.
import { get, send } from "../base/api";
import { button, el, input, setText } from "../base/dom";
import { bytes, duration, moment, momentWithYear, short } from "../base/format";
import { fixedRange, rangeOf, spellInterval } from "../base/range";
import { type Named, NS_PER_MS, type Span } from "../base/replies";
import { bindSearch, link, navigate, readState } from "../base/state";
import { openNamed } from "../shell/trigger";
import type { Control, Query, Result, View } from "../shell/view";
import { bar, card } from "../widgets/card";
import { askTo } from "../widgets/dialog";
import { type Column, Table } from "../widgets/table";
import { NAMED } from "./diff_side";

function times(spell: (ms: number) => string): Column<{ start: number; end: number }>[] {
  return [
    { title: "Start", look: "number", cell: (row) => spell(row.start / NS_PER_MS) },
    { title: "Length", look: "number", cell: (row) => duration(row.end - row.start) },
  ];
}

/** The latest earlier span of the same name. */
function lastRun(span: Span, all: Span[]): Span | undefined {
  return all.find((other) => other.name === span.name && other.end <= span.start);
}

function spanColumns(all: Span[]): Column<Span>[] {
  const within = (span: Span) => ({
    select: span.select,
    ...fixedRange(rangeOf(span.start, span.end)),
  });
  const compare = (span: Span, earlier: Span) => ({
    view: "diff",
    ...within(span),
    after: "all",
    before: spellInterval(rangeOf(earlier.start, earlier.end)),
    before_select: earlier.select,
  });
  return [
    {
      title: "Span",
      look: "name",
      cell: (span) => link("row", { view: "flame", ...within(span) }, span.name),
    },
    { title: "Host", look: "name muted minor", cell: (span) => span.labels.host },
    ...times(moment),
    {
      title: "",
      look: "links minor",
      cell: (span) => {
        const earlier = lastRun(span, all);
        return [
          earlier && link("", compare(span, earlier), "Compare with its last run"),
          link("", { view: "threads", ...within(span) }, "Threads"),
        ];
      },
    },
  ];
}

export class SnapshotsView implements View {
  readonly title = "Snapshots";
  readonly controls: Control[] = ["range", "select"];
  readonly isLive = true;
  readonly drawn: View["drawn"] = ["search"];
  private data: { named: Named[]; spans: Span[] } | null = null;
  private readonly filter = input("Filter by name", {
    id: "search",
    className: "end",
    type: "search",
    placeholder: "Filter",
  });
  private readonly followFilter = bindSearch(this.filter);
  private readonly named = new Table<Named>("named-table");
  private readonly spans = new Table<Span>("spans");
  private readonly aboutNamed = el("span", "muted");
  private readonly aboutSpans = el("span", "muted");
  readonly root = el(
    "div",
    "view",
    card(
      "Named snapshots",
      "tall",
      bar("Named snapshots", this.aboutNamed, this.filter),
      this.named.root,
    ),
    card("Spans", "", bar("Spans", this.aboutSpans), this.spans.root),
  );

  constructor(private readonly refresh: () => void) {}

  async load({ scope, signal }: Query): Promise<Result> {
    const [kept, marked] = await Promise.all([
      get("named", {}, signal),
      get("spans", scope, signal),
    ]);
    this.data = { named: kept.named, spans: marked.spans };
    setText(
      this.aboutNamed,
      kept.more ? `The latest ${kept.named.length}` : "From any time. They do not age.",
    );
    setText(
      this.aboutSpans,
      marked.more ? `The latest ${marked.spans.length} in this range` : "In this range",
    );
    return { quality: { "": marked }, source: ["spans", scope] };
  }

  draw(): void {
    if (!this.data) return;
    const { named, spans } = this.data;
    this.followFilter();
    const wanted = readState().search.toLowerCase();
    const has = (...texts: string[]) => texts.join(" ").toLowerCase().includes(wanted);
    this.named.show(
      this.namedColumns(),
      named.filter((each) => has(each.name, each.reason)),
      {
        none: named.length
          ? "None matches."
          : "None yet. “Snapshot now”, an alert or perfsnap snapshot --name takes one.",
      },
    );
    this.spans.show(
      spanColumns(spans),
      spans.filter((each) => has(each.name)),
      {
        none: spans.length
          ? "None matches."
          : "None. perfsnap hook start and stop mark a stretch of time, such as a benchmark's query.",
      },
    );
  }

  private namedColumns(): Column<Named>[] {
    const compare = ({ name }: Named) => ({
      ...openNamed(""),
      view: "diff",
      before: NAMED + name,
      after: "all",
    });
    return [
      {
        title: "Name",
        look: "name",
        cell: ({ name }) => link({ className: "row", title: name }, openNamed(name), name),
      },
      {
        title: "Reason",
        look: "name muted minor",
        cell: ({ reason }) => el("span", { title: reason }, reason),
      },
      ...times(momentWithYear),
      { title: "Samples", look: "number minor", cell: (row) => short(row.samples) },
      { title: "Size", look: "number minor", cell: (row) => bytes(row.bytes) },
      {
        title: "",
        look: "links minor",
        cell: (row) => [
          link("", compare(row), "Compare with now"),
          button(
            "plain",
            () => {
              this.askToRemove(row);
            },
            "Remove…",
          ),
        ],
      },
    ];
  }

  private askToRemove({ name }: Named): void {
    askTo({
      title: "Remove this snapshot",
      text: `${name} cannot be brought back.`,
      verb: "Remove",
      busy: "Removing…",
      run: async () => {
        await send("DELETE", "named", { name });
        if (name === readState().name) navigate({ name: "" }, "replace");
        this.refresh();
      },
    });
  }
}
