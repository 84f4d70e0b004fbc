// The collector's API, as docs/api.md describes it. Its times are Unix nanoseconds.
import { recall, remember } from "./storage";

const TOKEN_KEY = "perfsnap-token";

export const NS_PER_MS = 1e6;

export const WAIT_EVENT = "off_cpu";
/** What a graph of the time while waiting in a function shows, unless an event is named. */
export const ON_AND_OFF_CPU = "on and off CPU";

export type FrameKind = "group" | "native" | "kernel" | "marker" | "jit" | "python" | "java";

export interface Status {
  now: number;
  snapshots: number;
  first: number;
  last: number;
  named: number;
  full: boolean;
}

export interface Stacks {
  total: number;
  stacks: { name: string; total: number }[];
}

export interface Workload {
  name: string;
  gpus: number;
  hosts: number;
  gpu_hours: number;
  held_gpu_hours: number;
  metered_gpu_hours: number;
  joules: number | null;
  running: Stacks;
  waiting: Stacks;
}

export interface Flamegraph {
  event: string;
  unit: string;
  samples: number;
  cut_weight: number;
  unnamed_weight: number;
  gaps: Record<string, number>;
  losses: Record<string, number>;
  notices: string[];
  nodes: [depth: number, name: number, kind: FrameKind, total: number, self: number][];
  names: string[];
  hidden_nodes: number;
  gpu?: "idle" | "busy";
  workloads?: Workload[];
  more_workloads?: number;
}

export interface EventWeights {
  name: string;
  unit: string;
  weights: number[];
}

export interface Timeline {
  start: number;
  step: number;
  covered: number[];
  events: EventWeights[];
}

export interface Series {
  labels: Partial<Record<string, string>>;
  points: [time: number, value: number | null, ...range: (number | null)[]][];
}

export interface Named {
  name: string;
  reason: string;
  start: number;
  end: number;
}

interface Replies {
  named: { named: Named[] };
  status: Status;
  flamegraph: Flamegraph;
  timeline: Timeline;
  series: { series: Series[] };
}

export type Parameters = Record<string, string>;

/** The status is 0 when no answer came. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function hasToken(): boolean {
  return recall("sessionStorage", TOKEN_KEY) !== null;
}

/** It is kept for this tab alone, and never put in a URL. */
export function setToken(token: string): void {
  remember("sessionStorage", TOKEN_KEY, token.trim().replace(/[^ -~]/g, "?"));
}

async function request(
  path: string,
  parameters: Parameters,
  signal?: AbortSignal,
): Promise<Response> {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const token = recall("sessionStorage", TOKEN_KEY);
  const headers = token ? { Authorization: `Bearer ${token}` } : undefined;
  let response;
  try {
    // Relative, so that the page also works below a proxy's path.
    response = await fetch(`api/v1/${path}?${query.toString()}`, { headers, signal });
  } catch {
    throw new ApiError(0, "The collector does not answer.");
  }
  if (response.ok) return response;
  const plain = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new ApiError(
    response.status,
    plain ? (await response.text()).trim() : `HTTP status ${response.status}`,
  );
}

export async function get<Path extends keyof Replies>(
  path: Path,
  parameters: Parameters,
  signal?: AbortSignal,
): Promise<Replies[Path]> {
  return (await (await request(path, parameters, signal)).json()) as Replies[Path];
}

/** Saves the profile as a file. A plain link would not carry the token. */
export async function download(parameters: Parameters): Promise<void> {
  const response = await request("profile", parameters);
  const link = document.createElement("a");
  link.download =
    /filename="(.+)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1] ?? "profile";
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => {
    URL.revokeObjectURL(link.href);
  }, 60_000);
}
