// The heaviest workloads, and how each has moved.
import { get } from "../base/api";
import {
  type Child,
  colourKey,
  el,
  fill,
  follow,
  input,
  meter,
  setText,
  swatch,
} from "../base/dom";
import { count, duration, figure, growth, percent, short, signed, span } from "../base/format";
import { length, type Range, stepFor } from "../base/range";
import { mean, type Rate, rateOf, ratesIn } from "../base/rates";
import { type Group, NS_PER_MS, type Overview, type Series } from "../base/replies";
import { withTerms } from "../base/selector";
import { bindSearch, type Change, link, navigate, readState } from "../base/state";
import { isDark } from "../base/theme";
import { completeLabels } from "../shell/completion";
import { shownScope } from "../shell/controls";
import { pickRange } from "../shell/timeline";
import type { Control, Query, Result, View } from "../shell/view";
import { bar, card, tile } from "../widgets/card";
import { Chart } from "../widgets/chart";
import { LINE_COLOURS, lineColour, OTHER_COLOUR } from "../widgets/palette";
import { sparkline } from "../widgets/sparkline";
import { type Column, Table } from "../widgets/table";

const MOST_GROUPS = "200";
const MOST_STEPS = 120;
const NOTABLE_CHANGE = 0.1;
const NOTABLE_SHARE = 0.002; // Of the whole. A smaller change is not picked out.

interface Row {
  group: Group;
  colour: string;
  now: number;
  /** Null if nothing was recorded then. */
  before: number | null;
}

interface Data {
  reply: Overview;
  range: Range;
  rate: Rate;
  rows: Row[];
  all: Pick<Row, "now" | "before">;
  gpus: Series[];
}

function into({ labels }: Group): Change {
  return { select: withTerms(readState().select, labels) };
}

function trend(now: number, before: number, whole: number): string {
  const size = Math.abs(now - before);
  if (size < NOTABLE_CHANGE * before || size < NOTABLE_SHARE * whole) return "muted";
  return now > before ? "worse" : "better";
}

export class OverviewView implements View {
  readonly title = "Overview";
  readonly controls: Control[] = ["range", "select", "event"];
  readonly drawn: View["drawn"] = ["search", "sort"];
  private data: Data | null = null;
  /** Whether the chart was drawn dark, or null if it is out of date. */
  private charted: boolean | null = null;
  private readonly tiles = el("div", "tiles");
  private readonly chartTitle = el("h2");
  private readonly legend = el("span", "muted legend");
  private readonly when = el("span", "muted end minor");
  private readonly chart = new Chart("overview-chart", pickRange);
  private readonly by = input("Group by", { id: "by", placeholder: "service" });
  private readonly filter = input("Filter workloads", {
    id: "search",
    type: "search",
    placeholder: "Filter",
  });
  private readonly followFilter = bindSearch(this.filter);
  private readonly table = new Table<Row>("groups");
  private readonly rest = el("div", { id: "rest", className: "muted" });
  readonly root: HTMLElement;

  constructor() {
    const regroup = () => {
      navigate({ by: this.by.value.replace(/\s/g, "").replace(/,$/, "") });
    };
    const scope = () => ({ ...shownScope(), select: readState().select });
    const combo = completeLabels(this.by, scope, () => ({ text: "service", extra: [] }), regroup);
    this.by.addEventListener("change", regroup);
    const grouping = el("label", "labelled end", el("span", "", "Group by"), combo.root);
    this.root = el(
      "div",
      "view",
      this.tiles,
      card(
        "Over time",
        "",
        el("div", "bar", this.chartTitle, this.legend, this.when),
        this.chart.root,
      ),
      card(
        "Top workloads",
        "",
        bar("Top workloads", grouping, this.filter),
        this.table.root,
        this.rest,
      ),
    );
  }

  async load(query: Query): Promise<Result> {
    const { state, range, scope, signal } = query;
    const parameters = {
      ...scope,
      event: state.event,
      group_by: state.by,
      step: `${stepFor(range, MOST_STEPS)}ms`,
      limit: MOST_GROUPS,
      compare: state.name ? "" : "true",
    };
    const [reply, gpus] = await Promise.all([
      get("overview", parameters, signal),
      query.gpus().catch(() => []),
    ]);
    signal.throwIfAborted();
    const rate = rateOf(reply.event, reply.unit);
    const rates = (total: number, previous: number | null) => ({
      now: (rate.scale * total) / (reply.duration || 1),
      before: reply.previous_duration
        ? (rate.scale * (previous ?? 0)) / reply.previous_duration
        : null,
    });
    const rows = reply.groups.map((group, i) => ({
      group,
      colour: lineColour(i),
      ...rates(group.total, group.previous),
    }));
    const previous = reply.groups.reduce(
      (all, group) => all + (group.previous ?? 0),
      reply.rest.previous ?? 0,
    );
    this.data = { reply, range, rate, rows, gpus, all: rates(reply.total, previous) };
    this.charted = null;
    return { quality: { "": reply }, empty: !reply.samples, source: ["overview", parameters] };
  }

  draw(): void {
    const { data } = this;
    if (!data) return;
    const { by, search } = readState();
    this.followFilter();
    follow(this.by, by);
    if (this.charted !== isDark()) this.drawChart(data);
    this.charted = isDark();
    fill(this.tiles, ...this.tilesOf(data));
    const rows = data.rows.filter((row) =>
      row.group.name.toLowerCase().includes(search.toLowerCase()),
    );
    this.table.show(this.columns(data), rows, {
      order: "now",
      none: "None of these has such a name.",
    });
    const { rest, total } = data.reply;
    setText(
      this.rest,
      rest.groups
        ? `and ${count(rest.groups, "others")}, with ${percent(rest.total, total)} together`
        : "",
    );
  }

  private tilesOf({ reply, range, rate, rows, all, gpus }: Data): Child[] {
    const earlier = `the ${duration(length(range) * NS_PER_MS)} before`;
    const [first] = rows;
    const rise = (row: Row) => row.now - (row.before ?? row.now);
    const [riser] = rows.filter((row) => rise(row) > 0).sort((a, b) => rise(b) - rise(a));
    const busy = mean(gpus.flatMap((gpu) => gpu.points.map((point) => point[1])));
    const unit = (text: string) => el("small", "", ` ${text}`);
    return [
      tile(
        rate.title,
        el("span", "", figure(all.now), unit(rate.unit)),
        all.before === null
          ? "on average"
          : el(
              "span",
              "",
              el("span", trend(all.now, all.before, all.now), growth(all.before, all.now)),
              ` on ${earlier}`,
            ),
      ),
      first &&
        tile(
          `Heaviest of ${short(rows.length + reply.rest.groups)}`,
          link("", () => ({ view: "flame", ...into(first.group) }), first.group.name),
          `${figure(first.now)} ${rate.unit}, ${percent(first.now, all.now)} of all`,
        ),
      riser &&
        tile(
          "Grew most",
          link("", () => this.compare(riser), riser.group.name),
          `${signed(rise(riser), figure)} ${rate.unit} on ${earlier}`,
        ),
      busy !== null &&
        tile(
          "GPUs",
          link("", { view: "gpus" }, `${Math.round(busy)}%`, unit("busy")),
          `the mean of ${count(gpus.length, "GPUs")}`,
        ),
    ];
  }

  private compare(row: Row): Change {
    return { view: "diff", before: "previous", after: "all", ...into(row.group) };
  }

  private drawChart({ reply, range, rate, rows }: Data): void {
    const others = [...reply.groups.slice(LINE_COLOURS.length), reply.rest].filter(
      (each) => each.total,
    );
    const rest = reply.covered.map((_, i) =>
      others.reduce((all, each) => all + (each.weights[i] ?? 0), 0),
    );
    const lines = [
      ...rows
        .slice(0, LINE_COLOURS.length)
        .map(({ group, colour }) => ({ label: group.name, colour, weights: group.weights })),
      ...(others.length ? [{ label: "all others", colour: OTHER_COLOUR, weights: rest }] : []),
    ].map((line) => ({ ...line, values: ratesIn(reply, range, line.weights, rate) }));
    this.chartTitle.textContent = `${rate.title}, in ${rate.unit}`;
    this.when.textContent = `${span(range)} · drag to select`;
    fill(this.legend, ...lines.map(({ colour, label }) => colourKey(colour, label)));
    const time = { range, start: reply.start / NS_PER_MS, step: reply.step / NS_PER_MS };
    this.chart.show({ ...time, lines, stacked: true, top: 0.1, format: short, unit: rate.unit });
  }

  private columns({ reply, range, rate, rows, all }: Data): Column<Row>[] {
    const change: Column<Row> = {
      title: "Change",
      hint: "On the range of the same length just before. Click one to see which functions changed.",
      look: "number",
      cell: (row) =>
        link(
          trend(row.now, row.before ?? 0, all.now),
          () => this.compare(row),
          growth(row.before ?? 0, row.now),
        ),
      sort: ["change", (row) => row.now - (row.before ?? 0)],
    };
    const more = (row: Row, view: string, text: string) =>
      link("", () => ({ view, ...into(row.group) }), text);
    return [
      {
        title: "Workload",
        look: "name",
        cell: ({ group, colour }) => [
          swatch(colour),
          link(
            { className: "row", title: group.name },
            () => ({ view: "flame", ...into(group) }),
            group.name,
          ),
        ],
        sort: ["name", (row) => row.group.name],
      },
      {
        title: rate.unit.charAt(0).toUpperCase() + rate.unit.slice(1),
        hint: "On average, over the time that was recorded",
        look: "number strong",
        cell: (row) => figure(row.now),
        sort: ["now", (row) => row.now],
      },
      {
        title: "Share",
        look: "number minor share",
        cell: (row) => [
          percent(row.now, all.now),
          meter(row.now / (rows[0]?.now ?? 1), row.colour),
        ],
      },
      {
        title: "Trend",
        look: "trend",
        cell: (row) => sparkline(ratesIn(reply, range, row.group.weights, rate), row.colour),
      },
      ...(all.before === null ? [] : [change]),
      {
        title: "",
        look: "links minor",
        cell: (row) => [
          more(row, "functions", "Functions"),
          more(row, "threads", "Threads"),
          more(row, "heatmap", "Heatmap"),
        ],
      },
    ];
  }
}
