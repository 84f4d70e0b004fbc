"use strict";
// Zoom and search for the drawing that svg_write.c makes. Its first frame is the root.

const CHARACTER_WIDTH = 7.3;
const TOLERANCE = 0.002; // Positions are written to three places.

const boxes = Array.from(document.querySelectorAll("#frames > g"), (group) => {
  const [title, rect, label] = group.children;
  return {
    group,
    rect,
    label,
    name: (title.textContent ?? "").split("\n")[0],
    left: Number(rect.getAttribute("x")),
    width: Number(rect.getAttribute("width")),
    top: Number(rect.getAttribute("y")),
    colour: rect.getAttribute("fill") ?? "",
  };
});
const searchLink = /** @type {Element} */ (document.querySelector("#search"));

/** @param {(typeof boxes)[number]} focus */
function zoom(focus) {
  const root = boxes[0];
  const scale = root.width / focus.width;
  for (const box of boxes) {
    const start = Math.max(box.left, focus.left);
    const shared = Math.min(box.left + box.width, focus.left + focus.width) - start;
    box.group.setAttribute("display", shared > TOLERANCE ? "inline" : "none");
    if (shared <= TOLERANCE) continue;
    const left = root.left + (start - focus.left) * scale;
    const room = Math.floor((shared * scale - 6) / CHARACTER_WIDTH);
    box.group.setAttribute("opacity", box.top < focus.top ? "0.6" : "1");
    box.rect.setAttribute("x", String(left));
    box.rect.setAttribute("width", String(shared * scale));
    box.label.setAttribute("x", String(left + 3));
    const label = box.name.length > room ? `${box.name.slice(0, room - 1)}…` : box.name;
    box.label.textContent = room < 3 ? "" : label;
  }
}

/** @param {string} text */
function highlight(text) {
  let matched = 0;
  let coveredTo = 0; // Frames come parent first, so a match inside another adds nothing.
  for (const box of boxes) {
    const matches = text !== "" && box.name.toLowerCase().includes(text.toLowerCase());
    box.rect.setAttribute("fill", matches ? "#e879f9" : box.colour);
    if (matches && box.left > coveredTo - TOLERANCE) {
      matched += box.width;
      coveredTo = box.left + box.width;
    }
  }
  const share = ((100 * matched) / boxes[0].width).toFixed(1);
  searchLink.textContent = text ? `Search: ${text} (${share}%)` : "Search";
}

if (boxes.length) {
  for (const box of boxes) {
    box.group.setAttribute("cursor", "pointer");
    box.group.addEventListener("click", () => {
      zoom(box);
    });
  }
  searchLink.setAttribute("cursor", "pointer");
  searchLink.addEventListener("click", () => {
    highlight(prompt("Search for") ?? "");
  });
  highlight("");
}
