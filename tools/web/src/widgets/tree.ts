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
  /** Each frame's depth, name and total, likewise compact, for searches. */
  depths: Uint16Array;
  totals: Float64Array;
  namesAt: Uint32Array;
  rows: Row[];
  /** For searches: the names in lower case, a line each, and where each line ends. */
  names: { text: string; ends: Uint32Array };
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

function join(names: string[]): Tree["names"] {
  const lines = names.map((name) => name.toLowerCase());
  let end = 0;
  return {
    text: lines.join("\n"),
    ends: Uint32Array.from(lines, (line) => (end += line.length + 1)),
  };
}

export function buildTree({ nodes, names }: TreeReply): Tree | null {
  const hashes = names.map(hash);
  const rows: Frame[][] = [];
  const kinds = new Set<FrameKind>();
  const [depths, namesAt] = [new Uint16Array(nodes.length), new Uint32Array(nodes.length)];
  const totals = new Float64Array(nodes.length);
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
    totals[index] = total;
    return frame;
  });
  return frames[0]
    ? {
        root: frames[0],
        frames,
        depths,
        namesAt,
        totals,
        rows: rows.map(pack),
        names: join(names),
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
  /** 1 for each of the tree's names that matches. */
  named: Uint8Array;
  /** The places of the frames that lie below no other match. */
  outermost: number[];
  /** Of the stacks that hold a match, each counted once. */
  weight: number;
}

/** Finds the names that hold the text, or one of its parts between bars, in any case. */
export function search({ names, depths, namesAt, totals }: Tree, text: string): Matches {
  const named = new Uint8Array(names.ends.length);
  for (const part of text.toLowerCase().split("|").filter(Boolean)) {
    let name = 0;
    for (
      let at = names.text.indexOf(part);
      at >= 0;
      at = names.text.indexOf(part, names.ends[name])
    ) {
      while ((names.ends[name] ?? Infinity) <= at) name++;
      named[name] = 1;
    }
  }
  const outermost = [];
  let weight = 0;
  for (let at = 1; at < namesAt.length; at++) {
    if (!named[namesAt[at] ?? 0]) continue;
    outermost.push(at);
    weight += totals[at] ?? 0;
    const depth = depths[at] ?? 0;
    while (at + 1 < depths.length && (depths[at + 1] ?? 0) > depth) at++;
  }
  return { named, outermost, weight };
}
