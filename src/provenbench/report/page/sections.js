// Fills the page's sections.
function fill(id, make) {
  const section = document.getElementById(id);
  if (section) filled(section, {}, [make()]);
}

data.sections.forEach((section, index) => {
  const make = () => [...section.charts.map(chartOf), resultsTable(section.rows.map((at) => rows[at]))];
  if (index < 30) return fill(`workload-${index}`, make);
  // A file from another tool can have thousands of workloads.
  const folded = html("details", {}, html("summary", {}, "Show"));
  folded.addEventListener("toggle", () => filled(folded, {}, [make()]), { once: true });
  fill(`workload-${index}`, () => folded);
});

fill("ratios", () => data.rankings.map(rankingOf));

fill("ceilings", () => [
  ...panels(data.ceilings, rooflineOf),
  html("p", { class: "quiet" }, "Data in a cache can pass the memory's roof, and gets no share of it. FP32 that is built from three products on the matrix units counts three times in its share."),
  data.shares.length > 0 && sharesTable(),
]);

fill("repeats", () => {
  const cases = data.repeats.map((runs) => runs.map((at) => rows[at]));
  const labels = [...new Set(cases.flat().map((row) => row.label))].sort();
  const run = (runs, label) => runs.find((row) => row.label === label);
  return table(cases, [
    { title: "case", value: ([row]) => nameOf(row), wide: true },
    { title: "target", value: ([row]) => row.target },
    ...labels.map((label) => ({
      title: label, numeric: true, value: (runs) => run(runs, label) && (run(runs, label).median ?? Infinity),
      show: (runs) => {
        const row = run(runs, label);
        return row && [withUnit(row.median, row.unit) || row.status, html("div", { class: "quiet" }, row.evidence)];
      },
    })),
  ]);
});

fill("value", () => table(data.value, [
  { ...textColumn("case"), wide: true }, textColumn("target"), textColumn("status"),
  numberColumn("performance", "rate", (row) => withUnit(row.rate, row.unit)),
  numberColumn("price"), numberColumn("per price", "per_price"),
  numberColumn("watts"), textColumn("power"), numberColumn("per watt", "per_watt"),
]));

fill("history", () => [
  html("p", { class: "quiet" }, "Hollow points are not current. A dashed upright line marks a change of driver or device."),
  ...panels(data.histories, historyOf),
]);

fill("earlier", () => resultsTable(rows.filter((row) => row.evidence === "historical")));
