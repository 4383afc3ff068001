// Ratios against a baseline that the reader picks. Above 1 is always better.
function speedUp(row, base) {
  const ratio = row.better === "lower" ? base.median / row.median : row.median / base.median;
  const apart = Math.max(row.ci_low ?? row.median, base.ci_low ?? base.median)
    > Math.min(row.ci_high ?? row.median, base.ci_high ?? base.median);
  const matters = apart && Math.abs(Math.log(ratio)) > Math.log1p(data.threshold);
  return { ratio, outcome: !matters ? "tie" : ratio > 1 ? "win" : "loss" };
}

function contestOf([title, listed]) {
  const cases = listed.map((sides) => new Map(sides.map(([side, index]) => [side, rows[index]])));
  const sides = [...new Set(cases.flatMap((one) => [...one.keys()]))];
  const shared = cases.filter((one) => one.size === sides.length), holder = html("div");
  const picker = html("select", { change: redraw }, sides.map((side) => html("option", {}, side)));

  function redraw() {
    const base = sides[picker.selectedIndex];
    const against = (one, side) => (one.has(side) && one.has(base) ? speedUp(one.get(side), one.get(base)) : null);
    const totals = sides.map((side) => {
      const outcomes = side === base ? [] : cases.map((one) => against(one, side)?.outcome);
      const count = (outcome) => (side === base ? null : outcomes.filter((o) => o === outcome).length);
      const logs = shared.reduce((sum, one) => sum + Math.log(against(one, side).ratio), 0);
      const unverified = cases.filter((one) => one.get(side)?.status === "unverified").length;
      return { side, mean: shared.length ? Math.exp(logs / shared.length) : null,
        wins: count("win"), losses: count("loss"), ties: count("tie"), unverified: unverified || null };
    });
    const whole = (name, title = name) => numberColumn(title, name, (total) => total[name]);
    holder.replaceChildren(
      table(totals, [textColumn("side"), numberColumn("geometric mean", "mean", (t) => `${rounded(t.mean)}×`),
        whole("wins"), whole("losses"), whole("ties"), whole("unverified", "unverified rows")], { filter: false }),
      html("p", { class: "quiet" }, `How many times better than ${base}. The mean is over the cases that all sides share: ${shared.length} of ${cases.length}. `
        + `A win or loss is past ${100 * data.threshold}%, with intervals that do not overlap.`),
      html("details", {}, html("summary", {}, "Each case"), table(cases.filter((one) => one.has(base)), [
        { title: `case on ${base}`, value: (one) => nameOf(one.get(base)), wide: true },
        ...sides.filter((side) => side !== base).map((side) => ({
          title: side, numeric: true, value: (one) => against(one, side)?.ratio,
          show: (one) => one.has(side) && html("span", { class: against(one, side).outcome }, `${rounded(against(one, side).ratio)}×`),
        })),
      ])));
  }
  redraw();
  return html("div", { class: "contest" }, html("h3", {}, title),
    html("div", { class: "controls" }, html("label", {}, "Baseline ", picker)), holder);
}
