// The call tree behind a flame graph.
import type { FrameKind, TreeReply } from "../base/replies";

export interface Frame {
  /** Its place in the reply's nodes, and in the tree's frames. */
  index: number;
  /** As the collector spells it: a kernel function's ends in "_[k]". */
  name: string;
  nameAt: number;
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
}

/** The frames of one depth, from left to right. Painting reads the arrays, as they are compact. */
export interface Row {
  frames: Frame[];
  lefts: Float64Array;
  totals: Float64Array;
  names: Uint32Array;
}

export interface Tree {
  root: Frame;
  /** The root comes first, and each frame is followed by its callees. */
  frames: Frame[];
  /** Each frame's depth and name, likewise compact, for searches. */
  depths: Uint16Array;
  namesAt: Uint32Array;
  rows: Row[];
  /** In lower case, for searches. */
  names: string[];
  kinds: Set<FrameKind>;
}

function hash(text: string): number {
  let value = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) value = Math.imul(value ^ text.charCodeAt(i), 0x01000193);
  return value >>> 2; // Small enough for the engine to store without a box.
}

export function plainName(name: string): string {
  return name.endsWith("_[k]") ? name.slice(0, -4) : name;
}

function pack(frames: Frame[]): Row {
  const { length } = frames;
  const row = {
    frames,
    lefts: new Float64Array(length),
    totals: new Float64Array(length),
    names: new Uint32Array(length),
  };
  frames.forEach((frame, at) => {
    row.lefts[at] = frame.left;
    row.totals[at] = frame.total;
    row.names[at] = frame.nameAt;
  });
  return row;
}

export function buildTree({ nodes, names }: TreeReply): Tree | null {
  const hashes = names.map(hash);
  const rows: Frame[][] = [];
  const kinds = new Set<FrameKind>();
  const [depths, namesAt] = [new Uint16Array(nodes.length), new Uint32Array(nodes.length)];
  const frames = nodes.map(([depth, nameAt, kind, total, self], index) => {
    const row = (rows[depth] ??= []);
    const parent = rows[depth - 1]?.at(-1) ?? null;
    const before = row.at(-1);
    const nameHash = hashes[nameAt] ?? 0;
    const frame: Frame = {
      index,
      name: names[nameAt] ?? "",
      nameAt,
      kind,
      depth,
      left: before?.parent === parent ? before.left + before.total : (parent?.left ?? 0),
      total,
      self,
      pathHash: (Math.imul(parent?.pathHash ?? 0, 0x9e3779b1) + nameHash) & 0x3fffffff,
      nameHash,
      parent,
    };
    row.push(frame);
    kinds.add(kind);
    depths[index] = depth;
    namesAt[index] = nameAt;
    return frame;
  });
  return frames[0]
    ? {
        root: frames[0],
        frames,
        depths,
        namesAt,
        rows: rows.map(pack),
        names: names.map((name) => name.toLowerCase()),
        kinds,
      }
    : null;
}

/** Short enough for a URL, however deep the frame is. The root's is empty. */
export function frameId(frame: Frame): string {
  return frame.parent ? `${frame.depth}-${frame.pathHash.toString(36)}` : "";
}

export function findFrame(tree: Tree, id: string): Frame {
  const [depth = "", path = ""] = id.split("-");
  const wanted = parseInt(path, 36);
  return tree.rows[parseInt(depth)]?.frames.find((frame) => frame.pathHash === wanted) ?? tree.root;
}

/** The place in the row of the first frame that ends after this weight. */
export function firstAfter(row: Frame[], weight: number): number {
  let [low, high] = [0, row.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const frame = row[middle];
    if (frame && frame.left + frame.total <= weight) low = middle + 1;
    else high = middle;
  }
  return low;
}

export interface Matches {
  /** For each of the tree's names. */
  named: boolean[];
  /** Those that lie below no other match. */
  outermost: Frame[];
  /** Of the stacks that hold a match, each counted once. */
  weight: number;
}

/** Finds the names that hold the text, or one of its parts between bars, in any case. */
export function search(tree: Tree, text: string): Matches {
  const parts = text.toLowerCase().split("|").filter(Boolean);
  const named = tree.names.map((name) => parts.some((wanted) => name.includes(wanted)));
  const matches: Matches = { named, outermost: [], weight: 0 };
  let counted = Infinity; // The depth of the match that this frame lies below.
  for (let at = 1; at < tree.frames.length; at++) {
    if ((tree.depths[at] ?? 0) > counted) continue;
    counted = Infinity;
    const frame = named[tree.namesAt[at] ?? 0] && tree.frames[at];
    if (!frame) continue;
    matches.outermost.push(frame);
    matches.weight += frame.total;
    counted = frame.depth;
  }
  return matches;
}
