"use strict";
// The flame graph. The page's scripts are joined into one, and share their top-level names.
/* exported Flame, prepareCanvas */

const ROW_HEIGHT = 18;
const NARROWEST = 0.25;
const MATCH_COLOUR = "#e879f9";

/**
 * Clears a canvas and scales it so that one unit is one CSS pixel.
 * @param {HTMLCanvasElement} canvas
 */
function prepareCanvas(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  return context;
}

class Flame {
  /**
   * @param {ProfileView} data
   * @param {HTMLCanvasElement} canvas In a spacer, in an element that scrolls.
   */
  constructor(data, canvas) {
    const count = data.nodes.length / 3;
    this.data = data;
    this.canvas = canvas;
    this.spacer = /** @type {HTMLElement} */ (canvas.parentElement);
    this.scroller = /** @type {HTMLElement} */ (this.spacer.parentElement);
    this.parents = new Uint32Array(count);
    /** The first node after each one's subtree. */
    this.ends = new Uint32Array(count);
    this.own = new Float64Array(count);
    this.totals = new Float64Array(count);
    /** Whether each name matches the search. */
    this.matches = data.names.map(() => false);
    this.focus = 0;
    /** @type {{node: number, left: number, width: number}[][]} What is drawn, by depth. */
    this.rows = [];

    const path = [0];
    for (let node = 1; node < count; node++) {
      this.parents[node] = path[this.depth(node) - 1];
      path[this.depth(node)] = node;
    }
    for (let node = count - 1; node >= 0; node--) {
      this.ends[node] ||= node + 1;
      this.ends[this.parents[node]] ||= this.ends[node];
    }
    this.ends[0] = count;
  }

  /** @param {number} node */
  depth(node) {
    return this.data.nodes[3 * node];
  }

  /** @param {number} node */
  nameId(node) {
    return this.data.nodes[3 * node + 1];
  }

  /** @param {SlotRange | null} range The samples to show, or null for all. */
  setRange(range) {
    const cells = this.data.timeline?.cells ?? [];
    this.own = this.own.map((_, node) => (range ? 0 : this.data.nodes[3 * node + 2]));
    for (let at = 0; range && at < cells.length; at += 3) {
      if (cells[at] >= range.from && cells[at] < range.to) this.own[cells[at + 1]] += cells[at + 2];
    }
    const stretches = this.data.timeline?.stretches ?? [];
    for (let at = 0; range && at < stretches.length; at += 4) {
      const [from, to, node, value] = stretches.slice(at, at + 4);
      const shared = Math.min(to, range.to) - Math.max(from, range.from);
      if (shared > 0) this.own[node] += (value * shared) / (to - from);
    }
    this.totals.set(this.own);
    for (let node = this.totals.length - 1; node > 0; node--) {
      this.totals[this.parents[node]] += this.totals[node];
    }
    while (this.focus && !this.totals[this.focus]) this.focus = this.parents[this.focus];
  }

  /** @param {string} text Matches as itself, and also as a regular expression if it is one. */
  setSearch(text) {
    let pattern = /(?!)/;
    try {
      pattern = new RegExp(text, "i");
    } catch {
      // "operator[" is a fair thing to look for.
    }
    const lower = text.toLowerCase();
    this.matches = this.data.names.map(
      (name) => text !== "" && (name.toLowerCase().includes(lower) || pattern.test(name)),
    );
  }

  /** The value of the samples that have a matching frame. */
  matchedTotal() {
    let total = 0;
    for (let node = 1; node < this.totals.length; ) {
      const matches = this.matches[this.nameId(node)];
      total += matches ? this.totals[node] : 0;
      node = matches ? this.ends[node] : node + 1;
    }
    return total;
  }

  layOut() {
    const whole = this.scroller.clientWidth;
    const scale = whole / this.totals[this.focus];
    this.rows = [];
    for (let node = this.focus; node; ) {
      node = this.parents[node];
      this.rows[this.depth(node)] = [{ node, left: 0, width: whole }];
    }
    /** @type {number[]} Where the next frame of each depth starts. */
    const lefts = [];
    for (let node = this.focus; node < this.ends[this.focus]; ) {
      const depth = this.depth(node);
      const left = lefts[depth] ?? 0;
      const width = this.totals[node] * scale;
      lefts[depth] = left + width;
      lefts[depth + 1] = left;
      if (width >= NARROWEST) (this.rows[depth] ??= []).push({ node, left, width });
      node = width >= NARROWEST ? node + 1 : this.ends[node];
    }
    this.spacer.style.height = `${this.rows.length * ROW_HEIGHT}px`;
  }

  // A canvas cannot be as tall as the deepest stacks, so it shows only the rows in view.
  draw() {
    const height = Math.min(this.scroller.clientHeight, this.rows.length * ROW_HEIGHT);
    this.canvas.style.height = `${height}px`;
    const context = prepareCanvas(this.canvas);
    context.font = "12px monospace";
    const character = context.measureText("m").width;
    this.rows.forEach((row, depth) => {
      const top = depth * ROW_HEIGHT - this.scroller.scrollTop;
      if (top < -ROW_HEIGHT || top > height) return;
      context.globalAlpha = depth < this.depth(this.focus) ? 0.6 : 1;
      for (const { node, left, width } of row) {
        const id = this.nameId(node);
        context.fillStyle = this.matches[id] ? MATCH_COLOUR : this.data.colours[id];
        context.fillRect(left, top, width > 2 ? width - 1 : width, ROW_HEIGHT - 1);
        const room = Math.floor((width - 6) / character);
        if (room < 3) continue;
        const name = this.data.names[id];
        const label = name.length > room ? `${name.slice(0, room - 1)}…` : name;
        context.fillStyle = "#000";
        context.fillText(label, left + 3, top + ROW_HEIGHT / 2, width - 6);
      }
    });
  }

  /** @param {MouseEvent} event */
  nodeAt({ offsetX, offsetY }) {
    const row = this.rows.at(
      Math.floor(Math.max(offsetY + this.scroller.scrollTop, 0) / ROW_HEIGHT),
    );
    return row?.find(({ left, width }) => offsetX >= left && offsetX < left + width)?.node;
  }
}
