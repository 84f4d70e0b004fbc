// The top table, beside the callers and callees of one of its functions.
import { get, type Parameters } from "../base/api";
import { type Child, el, fill, input, meter, setText, swatch } from "../base/dom";
import { count, percent, weight } from "../base/format";
import type { Calls, FrameKind, FunctionRow, Neighbour, Top } from "../base/replies";
import { bindSearch, link, navigate } from "../base/state";
import { isDark } from "../base/theme";
import type { Control, Query, Result, View } from "../shell/view";
import { bar, card } from "../widgets/card";
import { Flame } from "../widgets/flame";
import { frameColour, KINDS } from "../widgets/palette";
import { colourByKind, describeFrame, inlineToggle, summarise } from "../widgets/profile";
import { type Column, Table } from "../widgets/table";
import { buildTree, plainName, type Tree } from "../widgets/tree";

const MOST_FUNCTIONS = "1000";
const MOST_NODES = "20000";
// What a diff leaves off the end of a name: parameters, compilers' suffixes, versions and hashes.
const LEFT_OFF = /^(\(|\.(isra|constprop|part|llvm|cold)\b|@|::h[\da-f]{16}$|:\d+$)/;

/** The heaviest function that a diff would give this name. */
async function fullName(name: string, shape: Parameters, signal: AbortSignal) {
  const start = plainName(name);
  const parameters = { ...shape, match: start, sort: "total", limit: MOST_FUNCTIONS };
  const { functions } = await get("top", parameters, signal);
  return functions.find(
    (each) =>
      each.name.startsWith(start) && LEFT_OFF.test(plainName(each.name).slice(start.length)),
  )?.name;
}

export function kindSwatch(kind: FrameKind): HTMLElement {
  return Object.assign(swatch(frameColour(kind, isDark())), { title: KINDS[kind].label });
}

function nameCell({ name, kind }: Neighbour): Child[] {
  const properties = { className: "row code", title: plainName(name) };
  return [
    kindSwatch(kind),
    kind === "group"
      ? el("span", "code", name)
      : link(properties, { function: name }, plainName(name)),
  ];
}

/** The callers or the callees, as a list and as a tree. */
class Half {
  readonly root: HTMLElement;
  private readonly table: Table<Neighbour>;
  private readonly flame: Flame;
  private data: { tree: Tree | null; rows: Neighbour[]; top: Top } | null = null;

  constructor(private readonly side: "callers" | "callees") {
    this.table = new Table(side);
    this.flame = new Flame({
      id: `${side}-flame`,
      label: `The tree of ${side}`,
      upward: side === "callers",
      choose: (frame) => {
        if (frame.kind !== "group") navigate({ function: frame.name });
      },
      describe: (frame) =>
        describeFrame(
          frame,
          this.data?.top.total ?? 0,
          this.data?.top.unit ?? "",
          side === "callees",
        ),
    });
    this.root = el("div", "half", this.flame.root, this.table.root);
  }

  set(calls: Calls, top: Top): void {
    const tree = buildTree(this.side === "callers" ? calls.caller_tree : calls.callee_tree);
    const rows = calls[this.side];
    this.data = { tree, rows, top };
    // The deeper side gets more of the room. Both have theirs before either is drawn.
    const depth = Math.max(tree?.rows.length ?? 0, rows.length + 2, 4);
    this.root.style.flexGrow = String(Math.min(depth, 16));
  }

  draw(): void {
    if (!this.data?.tree) return;
    const { tree, rows } = this.data;
    this.flame.show(tree, tree.root, { colour: colourByKind, matched: null });
    this.table.show(
      [
        { title: this.side === "callers" ? "Called by" : "Calls", look: "name", cell: nameCell },
        {
          title: "Share",
          hint: "Of this function's total",
          look: "number",
          cell: (row) => percent(row.total, tree.root.total),
        },
      ],
      rows,
      { none: "Nothing that was sampled" },
    );
  }
}

export class FunctionsView implements View {
  readonly title = "Functions";
  readonly controls: Control[] = ["range", "select", "event", "filters"];
  readonly hasTimeline = true;
  readonly drawn: View["drawn"] = [];
  private data: { top: Top; calls: Calls | null } | null = null;
  private readonly summary = el("span", { id: "summary", className: "muted" });
  private readonly search = input("Search functions", {
    id: "search",
    className: "end",
    type: "search",
    placeholder: "Search functions",
  });
  private readonly followSearch = bindSearch(this.search);
  private readonly inlining = inlineToggle();
  private readonly table = new Table<FunctionRow>("top-table");
  private readonly more = el("span", "muted end");
  private readonly chosen = el("div", { id: "chosen" });
  private readonly halves = [new Half("callers"), new Half("callees")] as const;
  private readonly calls = card(
    "Callers and callees",
    "grow",
    this.halves[0].root,
    this.chosen,
    this.halves[1].root,
  );
  readonly root = el(
    "div",
    "view split",
    card(
      "Functions",
      "grow",
      bar("Functions", this.search, this.inlining.root),
      this.table.root,
      el("div", "bar foot", this.summary, this.more),
    ),
    this.calls,
  );

  async load({ state, stacks, signal }: Query): Promise<Result> {
    const shape = { ...stacks, group_by: "" };
    const parameters = {
      ...shape,
      sort: state.sort === "total" ? "total" : "",
      match: state.search.trim(),
      limit: MOST_FUNCTIONS,
    };
    const callsOf = (name: string | undefined) =>
      name ? get("calls", { ...shape, function: name, max_nodes: MOST_NODES }, signal) : null;
    const [top, asked] = await Promise.all([
      get("top", parameters, signal),
      callsOf(state.function),
    ]);
    let calls = asked ?? (await callsOf(top.functions[0]?.name));
    if (asked && !asked.function.total && top.samples)
      calls = (await callsOf(await fullName(state.function, shape, signal))) ?? asked;
    this.data = { top, calls };
    if (calls) for (const half of this.halves) half.set(calls, top);
    const downloads = { route: "profile", parameters: shape } as const;
    return { quality: { "": top }, empty: !top.samples, downloads, source: ["top", parameters] };
  }

  draw(): void {
    if (!this.data) return;
    const { top, calls } = this.data;
    this.followSearch();
    this.inlining.draw();
    setText(this.summary, summarise(top));
    setText(
      this.more,
      top.more_functions ? `${count(top.more_functions, "smaller functions")} not listed` : "",
    );
    this.table.show(this.columns(top), top.functions, {
      order: "self",
      none: "No function has such a name.",
      isChosen: (row) => row.name === calls?.function.name,
    });

    const own = calls?.function;
    const amount = (value: number) =>
      el("b", "", `${weight(value, top.unit)} (${percent(value, top.total)})`);
    for (const half of this.halves) half.root.hidden = !own?.total;
    this.chosen.hidden = !own;
    if (!own) return;
    const inFlame = link(
      "",
      { view: "flame", search: plainName(own.name) },
      "Find in the flame graph",
    );
    fill(
      this.chosen,
      el("code", "", plainName(own.name)),
      own.total
        ? el(
            "div",
            "bar muted",
            el("span", "", "Total ", amount(own.total)),
            " ",
            el("span", "", "Self ", amount(own.self)),
            " ",
            own.recursive > 0 && el("span", "", "Recursive ", amount(own.recursive)),
            el("span", "end", inFlame),
          )
        : el("div", "muted", "It has no samples in this range."),
    );
    if (own.total) for (const half of this.halves) half.draw();
  }

  private columns(top: Top): Column<FunctionRow>[] {
    const amount = (key: "self" | "total", title: string, hint: string): Column<FunctionRow>[] => {
      const most = Math.max(...top.functions.map((row) => row[key]));
      return [
        {
          title,
          hint,
          look: "number",
          cell: (row) => [percent(row[key], top.total), meter(row[key] / most)],
          sort: [key, (row) => row[key]],
        },
        { title: "", look: "number muted minor close", cell: (row) => weight(row[key], top.unit) },
      ];
    };
    const ipc: Column<FunctionRow> = {
      title: "IPC",
      hint: "Instructions per cycle",
      look: "number",
      cell: (row) => row.ipc?.toFixed(2) ?? "–",
    };
    return [
      { title: "Function", look: "name", cell: nameCell },
      ...amount("self", "Self", "In the function itself"),
      ...amount("total", "Total", "In the function and all that it calls"),
      ...(top.functions.some((row) => row.ipc !== undefined) ? [ipc] : []),
    ];
  }
}
