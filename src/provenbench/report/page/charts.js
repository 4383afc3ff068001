// Bars with intervals, lines over a size, histories, and the samples' distributions.
// Okabe and Ito's colours, which survive colour blindness.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#b8a900", "#888"];
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

function spreadOf(row) {
  if (!row.spread) return null;
  const [low, high, counts, medians] = row.spread, tallest = most(counts), width = 100 / counts.length;
  const across = (value) => (100 * (value - low)) / (high - low || 1);
  return svg("svg", { class: "spread", viewBox: "0 0 100 20", role: "img" },
    svg("title", {}, `Samples from ${rounded(low)} to ${withUnit(high, row.unit)} and up; ticks are the processes' medians`),
    counts.map((count, bin) => count > 0 && svg("rect", {
      x: bin * width, width: width - 0.5, y: 14 - (14 * count) / tallest, height: 1 + (14 * count) / tallest,
    })),
    medians.map((value) => svg("line", { x1: across(value), x2: across(value), y1: 16, y2: 20 })));
}

// A mark is [row, size, value, low, high]; it has no value where the row has no median.
function bars(series, colourOf) {
  const ends = series.flatMap(([, [mark]]) => mark.slice(2));
  const low = Math.min(0, least(ends)), span = Math.max(0, most(ends)) - low || 1;
  const between = (a, b) => `left:${(100 * (Math.min(a, b) - low)) / span}%;width:${(100 * Math.abs(b - a)) / span}%`;
  return html("div", { class: "bars" }, series.map(([label, [[index, , value, from, to]]]) => {
    const row = rows[index], kind = row.evidence === "current" ? "bar" : "bar past";
    return [
      html("span", {}, label.replace(/,(?! )/g, ", ")),
      html("div", { class: "track" }, value != null && [
        html("div", { class: kind, style: `${between(0, value)};background-color:${colourOf(label)}` }),
        to > from && html("div", { class: "interval", style: between(from, to) }),
      ]),
      html("span", { class: `number ${row.status}` }, value == null ? row.status : rounded(value),
        row.status === "unverified" && html("span", { class: "quiet" }, "unverified")),
    ];
  }));
}

// Axes from zero. Returns the plot, and the functions that place a size and a value on it.
function frame(sizes, values, ticks, captions, { logX, logY } = {}) {
  const scale = (log, low, high, from, to) => {
    const f = log ? Math.log : (v) => v;
    return (v) => from + ((f(v) - f(low)) / (f(high) - f(low) || 1)) * (to - from);
  };
  const bottom = logY ? least(values) / 1.5 : Math.min(0, least(values)), top = most(values) * 1.08;
  const x = scale(logX, least(sizes), most(sizes), 62, 376), y = scale(logY, bottom, top, 190, 20);
  const rough = (top - bottom) / 4 || 1, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((m) => m * power >= rough), levels = [];
  if (logY) for (let v = 10 ** Math.ceil(Math.log10(bottom)); v < top; v *= 10) levels.push(v);
  else for (let n = Math.ceil(bottom / step); n * step <= top; n++) levels.push(n * step);
  const plot = svg("svg", { class: "plot", viewBox: "0 0 410 226", role: "img" },
    levels.map((v) => [
      svg("line", { class: "grid", x1: 56, x2: 382, y1: y(v), y2: y(v) }),
      svg("text", { x: 52, y: y(v) + 4, "text-anchor": "end" }, short(v)),
    ]),
    ticks.map(([v, text]) => svg("text", { x: x(v), y: 206, "text-anchor": "middle" }, text)),
    svg("text", { x: 219, y: 222, "text-anchor": "middle" }, captions[0]),
    svg("text", { x: 4, y: 11 }, captions[1]));
  return { plot, x, y };
}
const short = (value) => value.toLocaleString("en", { notation: Math.abs(value) < 1e5 ? "standard" : "compact", maximumSignificantDigits: 5 });

function trace({ plot, x, y }, marks, colour) {
  // A size with no value breaks the line.
  const path = marks.map(([, size, value], at) =>
    value == null ? "" : `${marks[at - 1]?.[2] == null ? "M" : "L"}${x(size)} ${y(value)}`);
  const past = marks.every(([index]) => rows[index].evidence !== "current");
  plot.append(svg("path", { d: path.join(""), fill: "none", stroke: colour, "stroke-width": 1.8, "stroke-dasharray": past ? "3 3" : "none" }));
  for (const [index, size, value, low, high] of marks.length > 500 ? [] : marks) {
    const row = rows[index], title = svg("title", {}, `${nameOf(row)}: ${rounded(value) || row.status} (${row.evidence}, ${row.date?.slice(0, 10)})`);
    if (value == null) plot.append(svg("text", { x: x(size), y: 188, "text-anchor": "middle" }, "×", title));
    else plot.append(
      svg("line", { x1: x(size), x2: x(size), y1: y(low), y2: y(high), stroke: colour }),
      svg("circle", { cx: x(size), cy: y(value), r: marks.length > 60 ? 1 : 2.8, stroke: colour, fill: row.evidence === "current" ? colour : "var(--card)" }, title));
  }
}

function lines(chart, series, colourOf) {
  const marks = series.flatMap(([, own]) => own), values = marks.flatMap((mark) => mark.slice(2));
  if (!values.length) return html("p", { class: "quiet" }, "No row here has a figure.");
  const sizes = [...new Set(marks.map((mark) => mark[1]))].sort((a, b) => a - b);
  const wide = (all) => least(all) > 0 && most(all) > 50 * least(all), logX = wide(sizes);
  const place = (v) => (logX ? Math.log(v) : v), gap = (place(sizes.at(-1)) - place(sizes[0])) / 5.5, ticks = [];
  for (const size of sizes) if (!ticks.length || place(size) - place(ticks.at(-1)[0]) >= gap) ticks.push([size, short(size)]);
  const logY = logX && wide(values);
  const axes = frame(sizes, values, ticks, [chart.along + (logX ? " (log)" : ""), chart.unit + (logY ? " (log)" : "")], { logX, logY });
  for (const [label, own] of series) trace(axes, own, colourOf(label));
  return [axes.plot, html("div", { class: "legend" }, series.map(([label, own]) => html("span", {},
    html("span", { style: `color:${colourOf(label)}` }, "● "), label,
    own.some(([index]) => rows[index].status === "unverified") && " (unverified)")))];
}

function panels(items, draw) {
  const holder = html("div", { class: "panels" });
  return [holder, inBatches(holder, items, 12, (item) => html("div", { class: "panel" }, draw(item)))];
}

function chartOf(chart) {
  const labels = [...new Set(chart.panels.flatMap(([, series]) => series.map(([label]) => label)))];
  // Where the bars are one target's cases, colours would mean nothing.
  const plain = !chart.panels[0][2] && chart.panels[0][1].some(([label, [[index]]]) => label === rows[index].case);
  const colourOf = (label) => COLOURS[plain ? 0 : labels.indexOf(label) % COLOURS.length];
  return html("figure", {},
    html("h4", {}, chart.title, !chart.title.endsWith(chart.unit) && `, in ${chart.unit}`, chart.better && ` (${chart.better} is better)`),
    panels(chart.panels, ([title, series, along, unit]) => [
      title && html("h5", {}, title), along ? lines({ along, unit }, series, colourOf) : bars(series, colourOf),
    ]),
    html("figcaption", {}, `Medians with 95% intervals; panels differ in scale. ${chart.claims.join(". ")}.`));
}

function historyOf(indices) {
  const runs = indices.map((index) => rows[index]), last = runs.at(-1);
  const marks = runs.map((row, at) => row.median == null ? [indices[at], at]
    : [indices[at], at, row.median, row.ci_low ?? row.median, row.ci_high ?? row.median]);
  const values = marks.flatMap((mark) => mark.slice(2)), title = html("h5", {}, `${nameOf(last)} on ${last.target}`);
  if (!values.length) return [title, html("p", { class: "quiet" }, "No run gave a figure.")];
  const ticks = [0, runs.length - 1].map((at) => [at, runs[at].date.slice(0, 10)]);
  const axes = frame([0, runs.length - 1], values, ticks, ["runs, in order", `${last.unit}, ${last.better ?? "neither"} is better`]);
  const changes = [];
  runs.forEach((row, at) => {
    const changed = ["device", "driver"].filter((name) => at && row[name] !== runs[at - 1][name]);
    if (!changed.length) return;
    axes.plot.append(svg("line", { class: "change", x1: axes.x(at - 0.5), x2: axes.x(at - 0.5), y1: 18, y2: 190 }));
    changes.push(...changed.map((name) => html("div", { class: "quiet" }, `┊ ${row.date.slice(0, 10)}: ${name} ${runs[at - 1][name]} → ${row[name]}`)));
  });
  trace(axes, marks, COLOURS[0]);
  return [title, axes.plot, changes];
}
