// A table whose order is in the URL.
import { button, type Child, el, fill } from "../base/dom";
import { byName } from "../base/format";
import { navigate, readState } from "../base/state";
import { walkWithArrows } from "./menu";

const PAGE = 200; // Rows that are added at a time.

export interface Column<Row> {
  title: string;
  /** What the figures mean. */
  hint?: string;
  /** "number" is set flush right, "name" takes the spare room, and "minor" goes where narrow. */
  look?: string;
  cell: (row: Row) => Child | Child[];
  /** Its name in the URL, and what to sort by. Numbers go largest first. */
  sort?: [key: string, value: (row: Row) => number | string];
}

export interface TableOptions<Row> {
  /** The key of the column that the rows come sorted by. Without it, no column sorts. */
  order?: string;
  /** Stands in for the rows when there are none. */
  none?: string;
  isChosen?: (row: Row) => boolean;
}

export class Table<Row> {
  private readonly head = el("tr");
  private readonly body = el("tbody");
  private readonly foot = el("div", "table-foot muted");
  readonly root = el(
    "div",
    "table",
    el("table", "", el("thead", "", this.head), this.body),
    this.foot,
  );
  private limit = PAGE;

  constructor(id: string) {
    this.root.id = id;
    walkWithArrows(this.body, "a.row");
  }

  show(columns: Column<Row>[], rows: Row[], options: TableOptions<Row> = {}): void {
    const order = options.order ? readState().sort || options.order : "";
    const value = columns.find((column) => column.sort?.[0] === order)?.sort?.[1];
    const compare = (a: number | string, b: number | string) =>
      typeof a === "string" ? byName(a, String(b)) : Number(b) - a;
    const sorted = value ? [...rows].sort((a, b) => compare(value(a), value(b))) : rows;

    const stops = () => [...this.root.querySelectorAll<HTMLElement>("a, button")];
    const focused = stops().findIndex((stop) => stop === document.activeElement);
    fill(this.head, ...columns.map((column) => this.heading(column, order, options.order)));
    fill(
      this.body,
      ...sorted
        .slice(0, this.limit)
        .map((row) =>
          el(
            "tr",
            options.isChosen?.(row) ? "chosen" : "",
            ...columns.map((column) => el("td", column.look, ...[column.cell(row)].flat())),
          ),
        ),
    );
    const more = () => {
      this.limit += PAGE;
      this.show(columns, rows, options);
    };
    const left = rows.length - this.limit;
    fill(
      this.foot,
      !rows.length && options.none,
      left > 0 && button("", more, `Show more of the other ${left}`),
    );
    stops()[focused]?.focus({ preventScroll: true });
  }

  private heading(column: Column<Row>, order: string, usual?: string): HTMLElement {
    const made = el("th", { className: column.look ?? "", title: column.hint ?? "", scope: "col" });
    const key = column.sort?.[0];
    const sort = () => {
      navigate({ sort: key === usual ? "" : key }, "replace");
    };
    made.append(key && usual ? button("plain", sort, column.title) : column.title);
    if (key === order) made.ariaSort = column.look?.includes("number") ? "descending" : "ascending";
    return made;
  }
}
