// The JSON that html_write.c puts in the page. Times are milliseconds from the timeline's start.

interface ProfileData extends ProfileView {
  /** The other events that the page can switch to. */
  others: ProfileView[];
  notes: string[];
  series: SeriesData[];
  seriesLeftOut: number;
}

interface ProfileView {
  event: string;
  summary: string;
  unit: string;
  /** Whether values are nanoseconds, to be shown as durations. */
  asTime: boolean;
  names: string[];
  /** For each name. */
  colours: string[];
  /** Depth, name and own value of each node. A node is followed by its subtrees. */
  nodes: number[];
  /** Absent if the samples have no times. */
  timeline?: TimelineData;
}

interface TimelineData {
  /** Unix milliseconds. */
  start: number;
  /** The length of a slot. */
  slot: number;
  slots: number;
  /** The CPU time in one unit of value, or 0 for an event that is not CPU time. */
  cpuPerValue: number;
  /** Likewise for the time that threads waited. */
  waitPerValue: number;
  /** Start and end of each stretch that was not recorded. */
  gaps: number[];
  /** Slot, node and value of each cell. */
  cells: number[];
  /** Start and end in slots, node and value of each wait that is not in a cell. */
  stretches: number[];
}

interface SeriesData {
  name: string;
  unit: string;
  labels: Record<string, string>;
  /** Time and value of each point. */
  points: number[];
}

/** Slots, half open. */
interface SlotRange {
  from: number;
  to: number;
}
