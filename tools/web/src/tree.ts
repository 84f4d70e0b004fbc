// The call tree behind the flame graph.
import type { Flamegraph, FrameKind } from "./api";

export interface Frame {
  name: string;
  kind: FrameKind;
  depth: number;
  /** The weight that lies to its left. */
  left: number;
  total: number;
  self: number;
  /** Of the names from the root to here. It finds the frame again in newer data. */
  pathHash: number;
  nameHash: number;
  parent: Frame | null;
  children: Frame[];
}

function hash(text: string): number {
  let value = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) value = Math.imul(value ^ text.charCodeAt(i), 0x01000193);
  return value >>> 0;
}

/** The root comes first, and each frame is followed by its callees. */
export function buildFrames(graph: Flamegraph): Frame[] {
  const hashes = graph.names.map(hash);
  const path: Frame[] = [];
  return graph.nodes.map(([depth, nameAt, kind, total, self]) => {
    const parent = path[depth - 1] ?? null;
    const before = parent?.children.at(-1);
    const name = graph.names[nameAt] ?? "";
    const nameHash = hashes[nameAt] ?? 0;
    const frame: Frame = {
      name: kind === "kernel" ? name.replace(/_\[k\]$/, "") : name,
      kind,
      depth,
      left: before ? before.left + before.total : (parent?.left ?? 0),
      total,
      self,
      pathHash: (Math.imul(parent?.pathHash ?? 0, 0x9e3779b1) + nameHash) >>> 0,
      nameHash,
      parent,
      children: [],
    };
    parent?.children.push(frame);
    path[depth] = frame;
    return frame;
  });
}

/** Short enough for a URL, however deep the frame is. The root's is empty. */
export function frameId(frame: Frame): string {
  return frame.parent ? `${frame.depth}-${frame.pathHash.toString(36)}` : "";
}

export interface Matches {
  frames: Set<Frame>;
  /** Of the stacks that hold a match, each counted once. */
  weight: number;
}

export function search(frames: Frame[], text: string): Matches {
  const wanted = text.toLowerCase();
  const matches: Matches = { frames: new Set(), weight: 0 };
  let counted = Infinity; // The depth of the match that this frame lies below.
  for (const frame of frames) {
    if (frame.depth <= counted) counted = Infinity;
    if (!frame.parent || !frame.name.toLowerCase().includes(wanted)) continue;
    matches.frames.add(frame);
    if (counted === Infinity) {
      matches.weight += frame.total;
      counted = frame.depth;
    }
  }
  return matches;
}
