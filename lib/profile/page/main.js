"use strict";
// Joins the flame graph, the timeline and the controls. Names reach the page only as textContent.
/* global Flame, Timeline */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
function element(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`);
  return found;
}

/** @type {(id: string, text: string) => void} */
const say = (id, text) => {
  element(id, HTMLElement).textContent = text;
};

/** @type {unknown} */
const parsed = JSON.parse(element("profile", HTMLElement).textContent ?? "");
const profile = /** @type {ProfileData} */ (parsed);
const views = [profile, ...profile.others];
let flame = new Flame(profile, element("flame", HTMLCanvasElement));
const searchBox = element("search", HTMLInputElement);
const timeline =
  profile.timeline &&
  new Timeline(
    profile.timeline,
    element("load", HTMLCanvasElement),
    element("series", HTMLCanvasElement),
    applyRange,
  );

/** @param {number} value */
function quantity(value) {
  if (!flame.data.asTime) return `${Math.round(value).toLocaleString("en")} ${flame.data.unit}`;
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), 3);
  const number = (value / 1000 ** power).toLocaleString("en", { maximumSignificantDigits: 4 });
  return `${number}${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} value */
function amount(value) {
  const share = flame.totals[0] ? (100 * value) / flame.totals[0] : 0;
  return `${quantity(value)} (${share.toFixed(1)}%)`;
}

/** @param {number} node */
function describe(node) {
  const name = flame.data.names[flame.nameId(node)];
  say(
    "details",
    flame.totals[0]
      ? `${name}: ${amount(flame.totals[node])}, self ${amount(flame.own[node])}`
      : "No samples.",
  );
}

function redraw() {
  // Twice, because the first may bring or take away the scroll bar.
  flame.layOut();
  flame.layOut();
  flame.draw();
  timeline?.draw();
  describe(flame.focus);
  say("matched", searchBox.value && `Matched ${amount(flame.matchedTotal())}`);
}

function applyRange() {
  const range = timeline?.range ?? null;
  flame.setRange(range);
  if (timeline && range) {
    const { start, slot } = timeline.data;
    const from = new Date(start + range.from * slot).toISOString();
    const length = ((range.to - range.from) * slot) / 1000;
    say("range", `${from} for ${length}s: ${quantity(flame.totals[0])}`);
  } else {
    say("range", "Drag to pick a range of time");
  }
  redraw();
}

function reset() {
  flame.focus = 0;
  flame.setSearch((searchBox.value = ""));
  if (timeline) timeline.range = null;
  applyRange();
}

/** @param {ProfileView} view The range and the search stay as they are. */
function showView(view) {
  flame = new Flame(view, flame.canvas);
  flame.setSearch(searchBox.value);
  say("summary", view.summary);
  if (timeline && view.timeline) {
    const { cpuPerValue, waitPerValue } = view.timeline;
    const threads = view.event === "off_cpu" ? "Threads waiting" : "Threads running or waiting";
    const rate = waitPerValue ? threads : `${view.unit} per second`;
    say("load-name", cpuPerValue ? "CPUs in use" : rate);
    timeline.show(view.timeline);
  }
  applyRange();
}

function setUpEvents() {
  const choice = element("event", HTMLSelectElement);
  choice.hidden = views.length < 2;
  for (const { event } of views) choice.add(new Option(event, event));
  choice.addEventListener("change", () => {
    showView(views[choice.selectedIndex]);
  });
}

/** @param {Timeline} charts */
function setUpTimeline(charts) {
  const { series, seriesLeftOut } = profile;
  const choice = element("counter", HTMLSelectElement);
  element("timeline", HTMLElement).hidden = false;
  element("counters", HTMLElement).hidden = !series.length;
  for (const [name, unit] of new Map(series.map(({ name, unit }) => [name, unit]))) {
    choice.add(new Option(unit ? `${name} (${unit})` : name, name));
  }
  if (seriesLeftOut) profile.notes.push(`${seriesLeftOut} more counter series are not shown.`);
  const choose = () => {
    charts.shownSeries = series.filter(({ name }) => name === choice.value);
    const keys = charts.legend().map(({ colour, text, title }) => {
      const key = Object.assign(document.createElement("span"), { textContent: text, title });
      key.style.borderColor = colour;
      return key;
    });
    element("legend", HTMLElement).replaceChildren(...keys);
  };
  choice.addEventListener("change", () => {
    choose();
    redraw();
  });
  choose();
}

function listen() {
  flame.scroller.addEventListener("scroll", () => {
    flame.draw();
  });
  flame.canvas.addEventListener("mousemove", (event) => {
    const node = flame.nodeAt(event);
    flame.canvas.style.cursor = node === undefined ? "" : "pointer";
    describe(node ?? flame.focus);
  });
  flame.canvas.addEventListener("click", (event) => {
    flame.focus = flame.nodeAt(event) ?? flame.focus;
    redraw();
  });
  searchBox.addEventListener("input", () => {
    flame.setSearch(searchBox.value);
    redraw();
  });
  element("reset", HTMLElement).addEventListener("click", reset);
  addEventListener("resize", redraw);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") reset();
    if (event.key === "/" && event.target !== searchBox) {
      event.preventDefault();
      searchBox.focus();
    }
  });
}

say("title", document.title);
setUpEvents();
if (timeline) setUpTimeline(timeline);
for (const note of profile.notes) {
  element("notes", HTMLElement).append(
    Object.assign(document.createElement("li"), { textContent: note }),
  );
}
listen();
showView(profile);
reset();
