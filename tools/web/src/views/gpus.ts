// Which GPUs are wasted, and by which workloads.
import { get } from "../base/api";
import { button, el, fill, meter } from "../base/dom";
import { bytes, count, percent, short } from "../base/format";
import { mean, sum } from "../base/rates";
import type { Labels, Series, Workload } from "../base/replies";
import { withTerms } from "../base/selector";
import { link, navigate, readState } from "../base/state";
import { offer } from "../shell/empty";
import { meanOverSteps } from "../shell/timeline";
import type { Control, Query, Result, View } from "../shell/view";
import { bar, card, tile } from "../widgets/card";
import { GPU_COLOUR } from "../widgets/palette";
import { sparkline } from "../widgets/sparkline";
import { type Column, Table } from "../widgets/table";
import { energyOf, NO_JOB, WorkloadsCard } from "./workloads";

const COUNTERS = ["gpu_memory_used", "gpu_memory_total", "gpu_power"];

interface Device {
  name: string;
  labels: Labels;
  busy: number;
  trend: (number | null)[];
  memory: number | null;
  capacity: number | null;
  power: number | null;
}

function nameOf({ host = "", gpu = "" }: Labels): string {
  return `${host} GPU ${gpu}`.trim();
}

function means(all: Series[] = []): (labels: Labels) => number | null {
  const key = (labels: Labels) => JSON.stringify([labels.host, labels.vendor, labels.gpu]);
  const found = new Map(
    all.map((series) => [key(series.labels), mean(series.points.map((point) => point[1]))]),
  );
  return (labels) => found.get(key(labels)) ?? null;
}

const COLUMNS: Column<Device>[] = [
  {
    title: "GPU",
    look: "name",
    cell: ({ labels: { host = null, gpu = null } }) =>
      link(
        { className: "row device", title: "What its jobs did while it was idle" },
        () => ({
          view: "flame",
          gpu: "idle",
          select: withTerms(readState().select, { host, gpu }),
        }),
        el("span", "", host ?? ""),
        ` GPU ${gpu ?? ""}`,
      ),
    sort: ["name", (row) => row.name],
  },
  { title: "Model", look: "muted minor", cell: (row) => row.labels.model },
  {
    title: "Busy",
    look: "number strong",
    cell: (row) => [`${Math.round(row.busy)}%`, meter(row.busy / 100, GPU_COLOUR)],
    sort: ["idle", (row) => -row.busy],
  },
  { title: "Trend", look: "trend", cell: (row) => sparkline(row.trend, GPU_COLOUR, 100) },
  {
    title: "Memory",
    look: "number minor",
    cell: ({ memory, capacity }) =>
      memory === null
        ? "–"
        : [bytes(memory), capacity !== null && el("span", "muted", ` of ${bytes(capacity)}`)],
    sort: ["memory", (row) => row.memory ?? 0],
  },
  {
    title: "Power",
    look: "number minor",
    cell: ({ power }) => (power === null ? "–" : `${Math.round(power)} W`),
    sort: ["power", (row) => row.power ?? 0],
  },
];

export class GpusView implements View {
  readonly title = "GPUs";
  readonly controls: Control[] = ["range", "select", "threshold"];
  readonly hasTimeline = true;
  readonly drawn: View["drawn"] = ["sort"];
  private devices: Device[] = [];
  private readonly tiles = el("div", "tiles");
  private readonly states = ["Idle", "Busy"].map((label) =>
    button(
      { value: label.toLowerCase() },
      () => {
        navigate({ gpu: label.toLowerCase() });
      },
      label,
    ),
  );
  private readonly workloads = new WorkloadsCard(
    bar("Workloads", el("span", "joined end", ...this.states)),
  );
  private readonly table = new Table<Device>("devices");
  readonly root = el(
    "div",
    "view",
    this.tiles,
    this.workloads.root,
    card("GPUs", "", bar("GPUs", el("span", "muted", "Means over the range")), this.table.root),
  );

  async load(query: Query): Promise<Result> {
    const { state, scope, step, signal } = query;
    const gpu = state.gpu || "idle";
    const parameters = { ...scope, gpu, gpu_threshold: state.gpu_threshold };
    const result: Result = {
      downloads: { route: "profile", parameters },
      source: ["workloads", parameters],
    };
    const [busy, steps] = await Promise.all([query.gpus(), query.timeline()]);
    if (!busy.length && !steps.covered.some(Boolean)) return { ...result, empty: true };
    if (!busy.length) {
      const text =
        "None of the selected hosts has readings of a GPU in this range.\nAn agent finds AMD, NVIDIA and other GPUs by itself.";
      return {
        ...result,
        empty: {
          title: "No GPUs",
          text,
          action: state.select ? offer("Clear the selector", { select: "" }) : undefined,
        },
      };
    }
    const [table, quality, counters] = await Promise.all([
      get("workloads", parameters, signal),
      get("overview", { ...scope, step, limit: "1" }, signal),
      Promise.all(COUNTERS.map((counter) => get("series", { ...scope, step, counter }, signal))),
    ]);
    signal.throwIfAborted();
    const [memory, capacity, power] = counters.map((reply) => means(reply.series));
    this.devices = busy.map((series) => {
      const { labels } = series;
      const trend = meanOverSteps([series], steps);
      const readings = {
        memory: memory?.(labels) ?? null,
        capacity: capacity?.(labels) ?? null,
        power: power?.(labels) ?? null,
      };
      return { name: nameOf(labels), labels, busy: mean(trend) ?? 0, trend, ...readings };
    });
    this.workloads.show({ ...table, gpu: gpu === "busy" ? gpu : "idle" });
    this.showTiles(table.workloads ?? [], gpu, Boolean(table.more_workloads));
    for (const each of this.states) each.ariaPressed = String(each.value === gpu);
    return {
      ...result,
      quality: {
        "": {
          ...quality,
          notices: [...new Set([...(table.notices ?? []), ...(quality.notices ?? [])])],
        },
      },
    };
  }

  draw(): void {
    this.table.show(COLUMNS, this.devices, { order: "idle" });
  }

  private showTiles(workloads: Workload[], gpu: string, isCut: boolean): void {
    const all = (of: (workload: Workload) => number | null) =>
      sum(workloads.map((each) => of(each) ?? 0));
    const hours = all((each) => each.gpu_hours);
    const joules = workloads.some((each) => each.joules !== null)
      ? all((each) => each.joules)
      : null;
    const unheld = all((each) => (each.name === NO_JOB ? each.gpu_hours : 0));
    const hosts = new Set(this.devices.map((device) => device.labels.host)).size;
    const of = isCut ? "of the workloads below" : `${percent(unheld, hours)} of it with no job`;
    fill(
      this.tiles,
      tile("GPUs", String(this.devices.length), `on ${count(hosts, "hosts")}`),
      tile(
        gpu === "busy" ? "Busy" : "Idle",
        el("span", "", short(hours), el("small", "", " GPU-hours")),
        of,
      ),
      tile(
        `Energy while ${gpu}`,
        energyOf({
          joules,
          gpu_hours: hours,
          metered_gpu_hours: all((each) => each.metered_gpu_hours),
        }),
        joules === null ? "no readings of power" : `${short(joules / 3.6e6)} kWh`,
      ),
    );
  }
}
