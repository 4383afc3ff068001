// Sortable, filterable tables. A column has a `title`, a `value` to sort by, and perhaps a `show`.
function table(items, columns, { filter = true } = {}) {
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
      html("td", { class: column.numeric ? "number" : column.wide ? "words" : "" },
        (column.show ?? (column.numeric ? (i) => rounded(column.value(i)) : column.value))(item))));

  function redraw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const textual = columns.filter((column) => !column.numeric);
    const kept = sorted.filter((item) => {
      const text = words.length ? textual.map((c) => c.value(item)).join(" ").toLowerCase() : "";
      return words.every((word) => text.includes(word));
    });
    count.textContent = `${kept.length.toLocaleString("en")} of ${items.length.toLocaleString("en")} rows`;
    body.replaceChildren();
    below.replaceChildren(inBatches(body, kept, 40, line));
  }
  redraw();
  return html("div", {},
    filter && items.length > 1 && html("div", { class: "controls" }, search, count),
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body)),
    below);
}

const textColumn = (title, name = title) => ({ title, value: (item) => item[name] });
const numberColumn = (title, name = title, show) => ({ title, numeric: true, value: (item) => item[name], show });

function resultsTable(some) {
  const varies = (name) => some.some((row) => row[name] !== some[0][name]);
  const past = some.some((row) => row.evidence !== "current");
  return table(some, [
    varies("workload") && textColumn("workload"),
    { title: "case", value: (row) => row.case, wide: true,
      show: (row) => html("span", { title: row.case }, caseOf(row).replace(/\b(shape|precision|implementation|probe)=/g, "")) },
    varies("metric") && textColumn("metric"),
    { ...textColumn("target"), show: (row) => html("span", { title: `${row.device}, driver ${row.driver}` }, row.target) },
    { ...textColumn("status"), show: (row) => html("span", { class: row.status, title: row.reason ?? row.details ?? "" }, row.status) },
    past && textColumn("evidence"),
    past && { title: "date", value: (row) => row.date?.slice(0, 10) },
    past && varies("driver") && textColumn("driver"),
    textColumn("label"),
    numberColumn("p50", "median", (row) => withUnit(row.median, row.unit)),
    numberColumn("95% interval", "ci_low", (row) => row.ci_low != null && `${rounded(row.ci_low)}–${rounded(row.ci_high)}`),
    numberColumn("p95"), numberColumn("min"), numberColumn("SE", "se"),
    numberColumn("N", "processes", (row) => row.processes),
    numberColumn("reported"),
    numberColumn("device time", "device_median"),
    numberColumn("throughput", "throughput", (row) => withUnit(row.throughput, row.throughput_unit)),
    numberColumn("error / bound", "error_over_bound"),
    { title: "distribution", numeric: true, value: (row) => row.spread && row.p95 / row.min, show: spreadOf },
  ].filter(Boolean));
}
