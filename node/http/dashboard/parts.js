// Builds elements and formats numbers. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function html(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Each part is [class, fraction of the whole bar].
export function bar(...parts) {
  const pieces = parts.map(([className, fraction]) => {
    const piece = html("i", className);
    piece.style.width = `${100 * (fraction || 0)}%`;
    return piece;
  });
  return html("div", "bar", ...pieces);
}

// Each entry is [class, text].
export function legend(...entries) {
  const items = entries.map(([tone, text]) => html("li", "", html("i", `swatch ${tone}`), text));
  return html("ul", "legend", ...items);
}

// Draws the values across the whole chart, from 0 up to `top`. One that is not a number is skipped.
export function drawChart(chart, values, top) {
  const points = values
    .map((value, index) => [(100 * index) / (values.length - 1), 29 - (25 * value) / top])
    .filter((point) => point.every(Number.isFinite));
  if (points.length < 2) return chart.replaceChildren();
  const line = `M${points.join("L")}`;
  chart.replaceChildren(
    svg("path", { class: "area", d: `${line}V30H${points[0][0]}Z` }),
    svg("path", { class: "line", d: line }),
  );
}

const palette = ["#ffb454", "#4cc9c0", "#9d8cff", "#5ab0f6", "#f2799f", "#b5d96a", "#d9a5f0", "#d8b99a"];
const colours = new Map();

// A name keeps its colour for as long as the page is open.
export function colourOf(name) {
  if (!colours.has(name)) {
    colours.set(name, palette[colours.size] ?? `hsl(${(colours.size * 137.5) % 360} 65% 68%)`);
  }
  return colours.get(name);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const count = (number) => (Number.isFinite(number) ? compact.format(Math.round(number)) : "–");

// Only the whole is shown as 100%.
export function percent(fraction, digits = 1) {
  if (!Number.isFinite(fraction)) return "–";
  return fraction >= 1 ? "100%" : `${Math.min(100 * fraction, 100 - 10 ** -digits).toFixed(digits)}%`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  const scaled = size / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
