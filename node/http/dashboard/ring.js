// Draws the ring: one band for each copy, with the vnodes sorted so that each owner has one arc.

import { colourOf, svg } from "./parts.js";

const OUTER_RADIUS = 214;
const PRIMARY_WIDTH = 40;
const GAP = 5;
const MISSING = Infinity;

// In `status.ring` a copy is a node's index, or its complement (~index) while it is filling.
const indexOf = (copy) => (copy < 0 ? ~copy : copy);
const rank = (copy) => 2 * indexOf(copy) + (copy < 0);

// The copies of one vnode, in sync first, with a place for each that is wanted.
function arrange(copies, wanted) {
  const row = [...copies.filter((copy) => copy >= 0), ...copies.filter((copy) => copy < 0)];
  while (row.length < wanted) row.push(MISSING);
  return row;
}

function compareRows(a, b) {
  for (let band = 0; band < Math.min(a.length, b.length); band++) {
    if (a[band] !== b[band]) return rank(a[band]) - rank(b[band]);
  }
  return a.length - b.length;
}

// Stretches of a band with the same copy under the same primary, as fractions of the circle.
function findRuns(rows, band) {
  const runs = [];
  rows.forEach((row, at) => {
    if (at === 0 || row[band] !== rows[at - 1][band] || row[0] !== rows[at - 1][0]) {
      runs.push({ copy: row[band], from: at / rows.length });
    }
    runs.at(-1).to = (at + 1) / rows.length;
  });
  return runs.filter((run) => run.copy !== undefined);
}

// Two halves, since one SVG arc cannot close a circle.
function arc(radius, from, to) {
  const point = (turn) => [radius * Math.sin(2 * Math.PI * turn), -radius * Math.cos(2 * Math.PI * turn)];
  const half = (turn) => `A${radius},${radius} 0 0 ${Number(to > from)} ${point(turn)}`;
  return `M${point(from)}${half((from + to) / 2)}${half(to)}`;
}

function drawRun({ copy, from, to }, radius, width, nodes) {
  const inset = Math.min(0.0012, (to - from) / 10);
  const shape = { d: arc(radius, from + inset, to - inset), "stroke-width": width };
  if (copy === MISSING) return svg("path", { ...shape, class: "missing" });
  const { name } = nodes[indexOf(copy)];
  const look = { class: copy < 0 ? "filling" : "synced", stroke: colourOf(name) };
  return svg("path", { ...shape, ...look }, svg("title", {}, name));
}

// Names follow their arc, and run the other way along the bottom so as to stay upright.
function drawName({ copy, from, to }, nodes) {
  const room = Math.floor((to - from) * 140);
  if (copy === MISSING || room < 5) return [];
  const { name } = nodes[copy];
  const letters = [...name];
  const below = Math.abs((from + to) / 2 - 0.5) < 0.25;
  const d = below ? arc(OUTER_RADIUS + 20, to, from) : arc(OUTER_RADIUS + 10, from, to);
  const text = letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : name;
  const along = svg("textPath", { href: `#owner-${copy}`, startOffset: "50%", fill: colourOf(name) }, text);
  return [svg("path", { id: `owner-${copy}`, d }), svg("text", { class: "owner" }, along)];
}

export function drawRing(target, status) {
  const copies = status.state === "standalone" ? [[0]] : status.ring;
  const rows = copies.map((row) => arrange(row, status.copies)).sort(compareRows);
  const bands = Math.max(1, ...rows.map((row) => row.length));
  const shapes = findRuns(rows, 0).flatMap((run) => drawName(run, status.nodes));
  let edge = OUTER_RADIUS;
  for (let band = 0; band < bands; band++) {
    const width = band ? Math.min(24, 70 / (bands - 1) - GAP) : PRIMARY_WIDTH;
    shapes.push(...findRuns(rows, band).map((run) => drawRun(run, edge - width / 2, width, status.nodes)));
    edge -= width + GAP;
  }
  target.replaceChildren(
    ...shapes,
    svg("text", { class: "headline", y: 8 }, `${status.nodes_up} of ${status.nodes.length}`),
    svg("text", { y: 34 }, "nodes up"),
  );
}
