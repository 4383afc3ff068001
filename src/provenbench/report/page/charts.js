// Shows the charts that seaborn draws as files. Their scales, colours and words come with them.
const MARKERS = [
  "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", "M-3-3h6v6h-6z", "M0-4l4 7h-8z", "M0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
  "M0 4l4-7h-8z", "M-4 0l7 4v-8z", "M4 0l-7 4v-8z", "M-1.3-4h2.6v2.7h2.7v2.6h-2.7v2.7h-2.6v-2.7h-2.7v-2.6h2.7z",
  "M0-2l2-2l2 2l-2 2l2 2l-2 2l-2-2l-2 2l-2-2l2-2l-2-2l2-2z", "M0-4l3.5 2v4l-3.5 2l-3.5-2v-4z",
];
const percent = (part) => `${(100 * part).toFixed(2)}%`;
const cut = (text, most, kept = 0) => (text.length > most ? `${text.slice(0, most - 1 - kept)}…${text.slice(text.length - kept)}` : text);
const paint = (series, mark) => ({ fill: mark.hollow ? "var(--paper)" : series.colour, stroke: series.colour });
const strokeOf = (series) => ({ stroke: series.colour, "stroke-dasharray": series.dashed ? "5 3" : "none" });
const markerOf = (series, mark, x, y) =>
  svg("svg", { x, y }, svg("path", { class: "marker", d: MARKERS[(series.marker ?? 0) % MARKERS.length], ...paint(series, mark) }));

// How far along a scale a value lies, from 0 to 1.
function share({ low, high, log }, value) {
  const part = log ? Math.log(Math.max(value, low) / low) / Math.log(high / low) : (value - low) / (high - low);
  return Math.min(1, Math.max(0, part));
}

// Groups a mark's shapes, which open its case on a click. The tables do that for the keyboard.
function opening(mark, ...shapes) {
  const row = rowOf(mark.result);
  if (!row) return svg("g", {}, shapes);
  return svg("g", { class: "opens", click: () => openCase(row) },
    svg("title", {}, `${nameOf(row)} on ${row.target}: ${rounded(mark.value) || mark.text}`), shapes);
}

// The data has the tuples of chart.py as lists.
const asScale = ([label, low, high, log, ticks]) => ({ label, low, high, log, ticks });
const asSeries = ([name, colour, marker, dashed, joined]) => ({ name, colour, marker, dashed, joined });
const asMark = ([series, x, value, low, high, text, hollow, result]) => ({ series, x, value, low, high, text, hollow, result });
const asPanel = ([title, form, x, y, marks, steps, callouts]) =>
  ({ title, form, x: asScale(x), y: asScale(y), marks: marks.map(asMark), steps, callouts });

function keyOf(series, form) {
  const line = !["dots", "roofline"].includes(form) && svg("line", { x1: 0, x2: 22, y1: 5, y2: 5, "stroke-width": 1.8, ...strokeOf(series) });
  const shapes = form === "bars" ? svg("rect", { width: 22, height: 10, fill: series.colour })
    : [line, form !== "ranks" && series.marker != null && markerOf(series, {}, 11, 5)];
  return html("span", {}, svg("svg", { "aria-hidden": true }, shapes), series.name);
}

function chartOf(given, origin = "") {
  const chart = { ...given, series: given.series.map(asSeries), panels: given.panels.map(asPanel) };
  return html("figure", { "data-name": chart.name },
    html("h3", {}, origin, chart.title, " ", html("span", { class: "quiet" }, chart.subtitle)),
    chart.has_legend && html("div", { class: "legend" }, chart.series.map((series) => series.name && keyOf(series, chart.panels[0].form))),
    html("div", { class: "panels", style: `--across:${chart.across}` }, chart.panels.map((panel) =>
      html("div", { class: "panel" }, panel.title && html("h4", {}, panel.title),
        (["bars", "dots"].includes(panel.form) ? barsOf : linesOf)(chart, panel)))),
    html("figcaption", {}, chart.footer.map((line) => html("div", {}, line))));
}
