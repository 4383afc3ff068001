// Fills the page's sections. A folded one is filled when it is opened.
function fill(selector, make) {
  const place = document.querySelector(selector), add = () => filled(place, {}, [make()]);
  if (place) place.closest("details") ? whenOpened(place.closest("details"), add) : add();
}

function batchesOf(items, batch, draw, kind = "") {
  const holder = html("div", { class: kind });
  return [holder, inBatches(holder, items, batch, draw)];
}

// A chart of a reproduction stands beside the published one.
function withPublished(section, chart) {
  const published = section.published.find(({ name }) => name === chart.name);
  return published ? html("div", { class: "grid" }, chartOf(chart, "Here: "), chartOf(published, "Published: ")) : chartOf(chart);
}

const workloadOf = (section, charts, isAnswered) => [
  charts.map((chart) => withPublished(section, chart)),
  section.published.filter(({ name }) => !section.charts.some((chart) => chart.name === name)).map((chart) => chartOf(chart, "Published: ")),
  rankingsOf(section.rankings, isAnswered && !section.scales),
  resultsTable(section.rows.map((index) => rows[index]), section.measures),
];

const [lead] = data.sections;
if (lead?.charts.length) fill("#main-chart", () => withPublished(lead, lead.charts[0]));
data.sections.forEach((section, index) => {
  const make = () => workloadOf(section, section.charts.slice(index ? 0 : 1), true);
  fill(`#workload-${index} .body`, index < 30 ? make : () => folded("Charts and tables", make));
});

fill("#reproduction", () => {
  const [headers, lines] = data.reproduction, tones = { held: "better", "did not hold": "worse" };
  const doubt = (line) => ["inconclusive", "held in direction only", "did not hold"].indexOf(line.at(-1));
  return table(lines.sort((a, b) => doubt(b) - doubt(a)), headers.map((title, at) => ({
    title, value: (line) => line[at], show: (line) => line[at] && html("span", { class: title === "outcome" ? tones[line[at]] ?? "" : "" }, line[at]),
  })));
});

fill("#overall", () => rankingsOf(data.overall.current));

fill("#ceilings", () => [
  html("div", { class: "grid" }, data.rooflines.map((chart) => chartOf(chart))),
  data.shares.length > 0 && html("p", { class: "quiet" }, "Data in a cache gets no share of the memory's ceiling. FP32 that is built from three products on the matrix units counts three times in its share."),
  data.shares.length > 0 && table(data.shares, [
    caseColumn(([index]) => rows[index]),
    { title: "target", value: ([index]) => rows[index].target },
    { title: "nearest ceiling", value: ([, at]) => `${rows[at].name}, ${withUnit(rows[at].throughput[0], rows[at].throughput_unit)}` },
    { title: "share", numeric: true, value: ([, , part]) => part, show: ([, , part]) => `${rounded(100 * part, 2)}%` },
    { title: "bound by", value: ([, , , bound]) => bound },
  ]),
]);

fill("#value", () => table(data.value, [
  textColumn("case"), textColumn("target"), textColumn("status"),
  numberColumn("performance", "rate", (row) => withUnit(row.rate, row.unit)),
  numberColumn("price"), numberColumn("per price", "per_price"),
  numberColumn("watts"), textColumn("power"),
  numberColumn("energy of a call", "energy_j", (row) => row.energy_j && withUnit(row.energy_j, "J")),
  numberColumn("work per joule", "per_watt", (row) => row.per_watt && withUnit(row.per_watt, row.work_unit)),
]));

fill("#repeats", () => {
  const cases = data.repeats.map((runs) => runs.map((at) => rows[at]));
  const labels = [...new Set(cases.flat().map((row) => row.label))].sort();
  const run = (runs, label) => runs.find((row) => row.label === label);
  return table(cases, [
    caseColumn((runs) => runs.at(-1)),
    { title: "target", value: ([row]) => row.target },
    ...labels.map((label) => ({
      title: label, numeric: true, value: (runs) => run(runs, label) && (run(runs, label).median?.[0] ?? Infinity),
      show: (runs) => {
        const row = run(runs, label);
        return row && [estimateOf(row.median, row.unit) ?? row.status, " ", html("span", { class: "quiet" }, row.evidence)];
      },
    })),
  ]);
});

fill("#history", () => batchesOf(data.histories, 12, (chart) => chartOf(chart), "grid"));

fill("#historical .body", () => [
  rankingsOf(data.overall.historical),
  // A file from another tool can have thousands of workloads.
  batchesOf(data.historical, 10, (section) => html("section", {}, html("h2", {}, section.name), workloadOf(section, section.charts))),
  html("section", { id: "earlier" }, html("h2", {}, "Every historical row"), resultsTable(rows.filter((row) => row.evidence === "historical"))),
]);

// A link into a folded part opens it.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", () => document.querySelector(link.hash)?.closest("details")?.setAttribute("open", ""));
}
