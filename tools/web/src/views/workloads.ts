// The table of the workloads that held GPUs, with the stacks behind each.
import { type Child, el, meter, setText } from "../base/dom";
import { energy, percent, short } from "../base/format";
import { JOB_LABEL, type Stacks, type Workload, type Workloads } from "../base/replies";
import { withTerms } from "../base/selector";
import { link, readState } from "../base/state";
import { card } from "../widgets/card";
import { Table } from "../widgets/table";

export const NO_JOB = "[no job]";
const WELL_METERED = 0.95; // With readings of power for less of the time, the energy is a floor.

export function energyOf({
  joules,
  metered_gpu_hours,
  gpu_hours,
}: Pick<Workload, "joules" | "metered_gpu_hours" | "gpu_hours">): string {
  if (joules === null) return "–";
  return (metered_gpu_hours < WELL_METERED * gpu_hours ? "> " : "") + energy(joules);
}

function stackLines(verb: string, { total, stacks }: Stacks): HTMLElement[] {
  return stacks.map((stack) =>
    el(
      "div",
      { className: "stack", title: stack.name },
      el("span", "muted", `${verb} ${percent(stack.total, total)}`),
      // Where it is cut, the end is what matters.
      el("span", "tail", el("bdi", "", stack.name)),
    ),
  );
}

function nameCell({ name }: Workload, gpu: string): Child {
  if (name === NO_JOB)
    return el("span", { className: "muted", title: "GPUs while no process held them" }, name);
  const change = () => ({
    view: "flame",
    gpu,
    select: withTerms(readState().select, { [JOB_LABEL]: name }),
    zoom: "",
  });
  return link({ className: "row", title: `What it did while its GPUs were ${gpu}` }, change, name);
}

export class WorkloadsCard {
  private readonly table = new Table<Workload>("workloads-table");
  private readonly more = el("div", "muted");
  readonly root: HTMLElement;

  constructor(head?: HTMLElement) {
    this.root = card("Workloads", head ? "" : "short", head, this.table.root, this.more);
    this.root.id = "workloads";
  }

  show({ gpu = "idle", workloads = [], more_workloads }: Workloads): void {
    this.table.show(
      [
        { title: "Workload", look: "label", cell: (row) => nameCell(row, gpu) },
        {
          title: `${gpu === "busy" ? "Busy" : "Idle"} GPU-hours`,
          look: "number strong",
          cell: (row) => short(row.gpu_hours),
        },
        {
          title: "Of held",
          hint: "Of the time for which it held its GPUs",
          look: "number",
          cell: (row) => [
            percent(row.gpu_hours, row.held_gpu_hours),
            meter(row.gpu_hours / row.held_gpu_hours),
          ],
        },
        { title: "Energy", look: "number minor", cell: energyOf },
        { title: "GPUs", look: "number minor", cell: (row) => String(row.gpus) },
        { title: "Hosts", look: "number minor", cell: (row) => String(row.hosts) },
        {
          title: "What it did meanwhile",
          look: "name minor",
          cell: (row) => [
            ...stackLines("running", row.running),
            ...stackLines("waiting", row.waiting),
          ],
        },
      ],
      workloads,
      { none: `No GPU was ${gpu} in this range.` },
    );
    setText(this.more, more_workloads ? `and ${more_workloads} more` : "");
  }
}
