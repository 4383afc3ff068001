// Shows the ratios against a baseline that the reader picks. Above 1 is always better.
function rankingOf({ title, comparators, baselines, shared, cases }) {
  const holder = html("div");
  const picker = html("select", { change: redraw }, baselines.map(({ name }) => html("option", {}, name)));

  function redraw() {
    // A case is [the baseline's row, then [ratio, verdict] or null for each comparator].
    const base = baselines[picker.selectedIndex];
    const whole = (name, title = name) => numberColumn(title, name, (score) => score[name]);
    holder.replaceChildren(
      table(base.scores, [textColumn("comparator"), numberColumn("geometric mean", "mean", (s) => s.mean != null && `${rounded(s.mean)}×`),
        whole("wins"), whole("losses"), whole("ties"), whole("inconclusive"), whole("unverified", "unverified rows")], { filter: false }),
      html("p", { class: "quiet" }, `How many times better than ${base.name}. The mean is over the cases that all share: ${shared} of ${cases}. `
        + `Wins, losses and ties are the verdicts better, worse and same of provenbench compare, at ${100 * data.threshold}%.`
        + (baselines.length < comparators.length ? ` Only the first ${baselines.length} can be the baseline here.` : "")),
      html("details", {}, html("summary", {}, "Each case"), table(base.cases, [
        { title: `case on ${base.name}`, value: ([index]) => nameOf(rows[index]), wide: true },
        ...comparators.map((name, at) => ({
          title: name, numeric: true, value: ([, ratios]) => ratios[at]?.[0],
          show: ([, ratios]) => ratios[at] && html("span", { class: ratios[at][1], title: ratios[at][1] }, `${rounded(ratios[at][0])}×`),
        })),
      ])));
  }
  redraw();
  return html("div", { class: "ranking" }, html("h3", {}, title),
    html("div", { class: "controls" }, html("label", {}, "Baseline ", picker)), holder);
}
