// What the collector's routes answer, as docs/api.md describes it. Times are Unix nanoseconds.

export const NS_PER_MS = 1e6;

export const WAIT_EVENT = "off_cpu";
/** What a graph of the time while waiting in a function shows, unless an event is named. */
export const ON_AND_OFF_CPU = "on and off CPU";
/** The label of a GPU's workload. It exists only where a state of the GPU is asked for. */
export const JOB_LABEL = "gpu_job";

export type FrameKind = "group" | "native" | "kernel" | "marker" | "jit" | "python" | "java";
export type Labels = Partial<Record<string, string>>;

export interface Status {
  version: string;
  now: number;
  snapshots: number;
  first: number;
  last: number;
  named: number;
  full: boolean;
}

export interface Session {
  read: boolean;
  trigger: boolean;
  signed_in: boolean;
  sign_in: boolean;
}

export interface Shortfalls {
  gaps?: Record<string, number>;
  losses: Record<string, number>;
  notices?: string[];
}

/** What was added up, and what is missing from it. */
export interface Quality extends Shortfalls {
  event: string;
  unit: string;
  total: number;
  samples: number;
  /** Null from routes that read no stacks. */
  cut_weight: number | null;
  unnamed_weight: number | null;
  hidden_nodes?: number;
}

export type TreeNode = [depth: number, name: number, kind: FrameKind, total: number, self: number];

export interface TreeReply {
  nodes: TreeNode[];
  names: string[];
  hidden_nodes: number;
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

export interface Workloads {
  gpu?: "idle" | "busy";
  workloads?: Workload[];
  more_workloads?: number;
  notices?: string[];
}

export type Flamegraph = Omit<Quality, "total"> & TreeReply & Workloads;

export interface Steps {
  start: number;
  step: number;
  covered: number[];
}

export interface Timeline extends Steps {
  events: { name: string; unit: string; weights: number[] }[];
}

export interface Series {
  labels: Labels;
  points: [time: number, value: number | null, ...range: (number | null)[]][];
}

export interface OverTime {
  total: number;
  weights: number[];
}

export interface Group extends OverTime {
  name: string;
  labels: Record<string, string>;
  previous: number | null;
}

export interface Overview extends Quality, Steps {
  duration: number;
  previous_duration: number | null;
  groups: Group[];
  rest: OverTime & { groups: number; previous: number | null };
}

export interface FunctionRow {
  name: string;
  kind: FrameKind;
  self: number;
  total: number;
  ipc?: number;
}

export type Neighbour = Omit<FunctionRow, "self">;

export interface Top extends Quality {
  functions: FunctionRow[];
  more_functions: number;
}

export interface Calls {
  function: FunctionRow & { recursive: number };
  callers: Neighbour[];
  callees: Neighbour[];
  caller_tree: TreeReply;
  callee_tree: TreeReply;
}

export interface Thread {
  host: string;
  process: string;
  pid: number;
  thread: string;
  tid: number;
  cgroup: number | null;
  running: OverTime;
  waits: Partial<Record<string, OverTime>>;
}

export interface Threads extends Quality, Steps {
  threads: Thread[];
  more_threads: number;
  cgroups: { labels: Labels; throttled: OverTime }[];
}

export interface Heatmap extends Quality, Steps {
  rows: number;
  columns: number[][];
  max: number;
}

export interface Span {
  name: string;
  labels: Labels;
  select: string;
  start: number;
  end: number;
}

export interface Named {
  name: string;
  reason: string;
  start: number;
  end: number;
  received: number;
  samples: number;
  bytes: number;
}

export type Verdict = "regressed" | "improved" | "same" | "moved" | "follows" | "unknown";

export interface DiffSide extends Shortfalls {
  samples: number;
  weight: number;
  replicas: number;
  cut_weight: number;
  unnamed_weight: number;
}

export interface Changed {
  name: string;
  kind: FrameKind;
  verdict: Verdict;
  follows: string | null;
  before: number;
  after: number;
  growth: number;
  change: number | null;
  margin: number | null;
  noise: string;
  caller: { name: string; growth: number } | null;
  path: string[];
}

export interface Diff {
  event: string;
  unit: string;
  per: string;
  verdict: Verdict;
  before: DiffSide;
  after: DiffSide;
  total: { before: number; after: number; margin: number | null; verdict: Verdict };
  drift: number;
  functions: Changed[];
  more_functions: number;
  notices: string[];
  nodes?: [...after: TreeNode, totalBefore: number, selfBefore: number][];
  names?: string[];
  hidden_nodes?: number;
}

export interface FleetNode {
  host: string;
  labels: Record<string, string>;
  connected: boolean;
  last_contact: number;
  last_upload: number | null;
  version: string;
  kernel: string;
  arch: string;
  cpus: number;
  paused: boolean;
  pause: string | null;
  quality: Shortfalls & { samples: number; cut_share: number; unnamed_share: number };
}

export interface Nodes {
  now: number;
  total: number;
  connected: number;
  paused: number;
  nodes: FleetNode[];
}

export interface Pause {
  id: string;
  select: string;
  reason: string;
  since: number;
  until: number | null;
  nodes: number;
  paused: number;
}

export interface Replies {
  calls: Calls;
  diff: Diff;
  flamegraph: Flamegraph;
  heatmap: Heatmap;
  inverted: Flamegraph;
  "label-values": Quality & { values: { value: string; total: number }[] };
  labels: { labels: string[] };
  named: { named: Named[]; more: boolean };
  nodes: Nodes;
  overview: Overview;
  pauses: { pauses: Pause[] };
  series: { series: Series[] };
  session: Session;
  spans: Quality & { spans: Span[]; more: boolean };
  status: Status;
  threads: Threads;
  timeline: Timeline;
  top: Top;
  workloads: Workloads;
}
