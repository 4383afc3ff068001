// Reads the data, and builds elements. Text only ever enters the page as text nodes.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const rows = data.rows.map((cells, index) => ({
  ...Object.fromEntries(data.columns.map((name, at) => [name, cells[at]])),
  spread: data.spreads[index],
}));

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child != null && child !== false) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
// The parser knows SVG's namespace, so the page need hold no address at all.
const svgSpace = new DOMParser().parseFromString("<svg>", "text/html").body.firstChild.namespaceURI;
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(svgSpace, tag), attributes, children);

function rounded(value, digits = 3) {
  if (value == null) return "";
  const size = Math.abs(value);
  if (size && (size < 1e-5 || size >= 1e15)) return value.toExponential(digits - 1);
  const places = size ? Math.max(0, digits - 1 - Math.floor(Math.log10(size))) : 0;
  return value.toLocaleString("en", { minimumFractionDigits: places, maximumFractionDigits: places });
}
const withUnit = (value, unit) => (value == null ? "" : `${rounded(value)} ${unit}`);
const caseOf = (row) => row.case.replaceAll(",", ", ");
const nameOf = (row) =>
  [row.workload, caseOf(row), row.metric === "time" ? "" : `(${row.metric})`].join(" ").trim();

// Shows items a batch at a time, so that a page of 10,000 rows opens at once.
function inBatches(holder, items, batch, draw) {
  let shown = 0;
  const button = html("button", { class: "more", click: () => more() });
  function more() {
    const count = Math.max(batch, shown);
    for (const item of items.slice(shown, shown + count)) holder.append(draw(item));
    shown += count;
    button.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    button.hidden = shown >= items.length;
  }
  more();
  return button;
}
