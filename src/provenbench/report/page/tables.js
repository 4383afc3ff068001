// Sortable, filterable tables. A column has a `title`, a `value` to sort by, and perhaps a `show`.
const BATCH = 24;

function table(items, columns) {
  columns = columns.filter((column) => items.some((item) => (column.value(item) ?? "") !== ""));
  const body = html("tbody"), below = html("div"), count = html("span", { class: "quiet" });
  const search = html("input", {
    type: "search", placeholder: "Filter rows", "aria-label": "Filter rows", input: redraw,
  });
  const collator = new Intl.Collator("en", { numeric: true });
  let sorted = items;

  function sortBy(column, head) {
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heads) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    sorted = [...items].sort((one, other) => {
      const [a, b] = [column.value(one), column.value(other)];
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (column.numeric ? a - b : collator.compare(a, b));
    });
    redraw();
  }
  const heads = columns.map((column) => {
    const head = html("th", { class: column.numeric ? "number" : "", click: () => sortBy(column, head) },
      html("button", {}, column.title));
    return head;
  });
  const line = (item) =>
    html("tr", { class: (item.evidence ?? "current") === "current" ? "" : "past" }, columns.map((column) =>
      html("td", { class: column.numeric ? "number" : "", "data-title": column.title },
        (column.show ?? (column.numeric ? (i) => rounded(column.value(i)) : column.value))(item))));

  function redraw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const textual = columns.filter((column) => !column.numeric);
    const kept = sorted.filter((item) => {
      const text = words.length ? [item.case, ...textual.map((c) => c.value(item))].join(" ").toLowerCase() : "";
      return words.every((word) => text.includes(word));
    });
    count.textContent = `${kept.length.toLocaleString("en")} of ${items.length.toLocaleString("en")} rows`;
    body.replaceChildren();
    below.replaceChildren(inBatches(body, kept, BATCH, line));
  }
  redraw();
  return html("div", { class: "table" },
    items.length > 8 && html("div", { class: "controls" }, search, count),
    html("table", {}, html("thead", {}, html("tr", {}, heads)), body), below);
}

const textColumn = (title, name = title) => ({ title, value: (item) => item[name] });
const numberColumn = (title, name = title, show) => ({ title, numeric: true, value: (item) => item[name], show });

const estimateColumn = (title, name, unit) => ({
  title, numeric: true, value: (row) => row[name]?.[0], show: (row) => estimateOf(row[name], row[unit]),
});
const caseColumn = (rowOf, name = nameOf) => ({
  title: "case", value: (item) => name(rowOf(item)),
  show: (item) => html("button", { "aria-haspopup": "dialog", click: () => openCase(rowOf(item)) }, name(rowOf(item))),
});

// `measures` are those that the workload's figures draw. The others are in each case's dialog.
function resultsTable(some, measures = []) {
  const varies = (name) => some.some((row) => row[name] !== some[0][name]);
  const past = some.some((row) => row.evidence !== "current");
  const state = (row) => [row.status, row.is_disturbed && "disturbed", row.oversubscribed, row.evidence !== "current" && row.evidence].filter(Boolean).join(", ");
  return table(some, [
    caseColumn((row) => row, varies("workload") ? nameOf : (row) => row.name || row.workload),
    !varies("workload") && varies("metric") && textColumn("metric"),
    (past || varies("target")) && { title: "target", value: (row) => [row.target, past && row.label].filter(Boolean).join(" @") },
    estimateColumn("throughput", "throughput", "throughput_unit"),
    estimateColumn("median", "median", "unit"),
    estimateColumn("speed-up", "speedup"),
    estimateColumn("efficiency", "efficiency"),
    estimateColumn("published", "published", "unit"),
    estimateColumn("device time", "device_median", "unit"),
    measures.includes("p95") && numberColumn("p95", "p95", (row) => withUnit(row.p95, row.unit)),
    measures.includes("peak_memory_bytes") && numberColumn("peak memory", "peak_memory_bytes", memoryOf),
    { title: "accuracy", numeric: true, value: (row) => row.extras?.accuracy },
    { title: "status", value: state, show: (row) => html("span", { class: row.status }, state(row)) },
    past && { title: "date", value: (row) => row.date?.slice(0, 10) },
  ].filter(Boolean));
}
const memoryOf = (row) => withUnit(row.peak_memory_bytes && row.peak_memory_bytes / 2 ** 20, "MiB");
