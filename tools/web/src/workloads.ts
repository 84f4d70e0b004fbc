// The table of the workloads that held GPUs, with the stacks behind each.
import type { Flamegraph, Stacks, Workload } from "./api";
import { element, part } from "./dom";
import { percent, short } from "./format";
import { readState, type State } from "./state";

export const JOB_LABEL = "gpu_job";

const NO_JOB = "[no job]";
const WELL_METERED = 0.95; // With readings of power for less of the time, the energy is a floor.
const ENERGY_SCALES: [string, number][] = [
  ["GJ", 1e9],
  ["MJ", 1e6],
  ["kJ", 1e3],
];

/** The selector with its term about the job replaced, or for "" taken out. */
export function withJob(selector: string, job: string): string {
  const inside = selector.trim().replace(/^\{(.*)\}$/s, "$1");
  const terms = (inside.match(/(?:"(?:\\.|[^"\\])*"|'[^']*'|[^,])+/g) ?? []).map((t) => t.trim());
  const kept = terms.filter((term) => term && /^\w+/.exec(term)?.[0] !== JOB_LABEL);
  if (job) kept.push(`${JOB_LABEL}="${job.replace(/["\\]/g, "\\$&")}"`);
  else if (kept.length === terms.length) return selector.trim();
  return kept.length ? `{${kept.join(", ")}}` : "";
}

function energy({ joules, metered_gpu_hours, gpu_hours }: Workload): string {
  if (joules === null) return "–";
  const [unit, scale] = ENERGY_SCALES.find(([, size]) => joules >= size) ?? ["J", 1];
  const floor = metered_gpu_hours < WELL_METERED * gpu_hours ? "> " : "";
  return `${floor}${short(joules / scale)} ${unit}`;
}

function stackLines(verb: string, { total, stacks }: Stacks): HTMLElement[] {
  return stacks.map((stack) =>
    element(
      "div",
      "stack",
      element("span", "muted", `${verb} ${percent(stack.total, total)}`),
      element("span", "", stack.name),
    ),
  );
}

function row(workload: Workload, navigate: (change: Partial<State>) => void): HTMLElement {
  const name = element(workload.name === NO_JOB ? "span" : "button", "", workload.name);
  if (workload.name === NO_JOB) {
    name.title = "GPUs while no process held them";
  } else {
    name.title = "Show only this workload";
    name.addEventListener("click", () => {
      navigate({ select: withJob(readState().select, workload.name), zoom: "" });
    });
  }
  const figures = [
    short(workload.gpu_hours),
    percent(workload.gpu_hours, workload.held_gpu_hours),
    energy(workload),
    String(workload.gpus),
    String(workload.hosts),
  ];
  const stacks = [
    ...stackLines("running", workload.running),
    ...stackLines("waiting", workload.waiting),
  ];
  return element(
    "tr",
    "",
    element("td", "", name),
    ...figures.map((figure) => element("td", "", figure)),
    element("td", "", ...stacks),
  );
}

export function showWorkloads(graph: Flamegraph, navigate: (change: Partial<State>) => void): void {
  const { gpu, workloads = [], more_workloads } = graph;
  part("workloads").hidden = !workloads.length;
  part("workloads-hours").textContent = `${gpu === "busy" ? "Busy" : "Idle"} GPU-hours`;
  part("workloads-rows").replaceChildren(...workloads.map((each) => row(each, navigate)));
  part("workloads-more").textContent = more_workloads ? `and ${more_workloads} more` : "";
}
