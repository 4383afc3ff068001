// Speed-ups over a baseline that the reader picks. A ratio is [value, low, high, verdict].
function rankingOf({ title, answer, words, baselines }, isAnswered) {
  const holder = html("div");
  const picker = html("select", { change: redraw }, baselines.map(({ name }) => html("option", {}, name)));
  const said = { better: words.better, worse: words.worse, same: "level", inconclusive: "inconclusive", failed: "not ranked" };
  const ratioColumns = (title, ratioOf) => [
    { title, numeric: true, value: (item) => ratioOf(item)[0], show: (item) => ratioOf(item)[0] != null
      && [html("span", {}, `${rounded(ratioOf(item)[0])}×`), " ", html("span", { class: "quiet" }, intervalOf(ratioOf(item)))] },
    { title: "verdict", value: (item) => said[ratioOf(item)[3]],
      show: (item) => html("span", { class: ratioOf(item)[3] }, said[ratioOf(item)[3]]) },
  ];
  const tally = ({ verdicts, averaged, each }) => Object.keys(said).filter((verdict) => verdicts[verdict])
    .map((verdict) => `${verdicts[verdict].toLocaleString("en")} ${said[verdict]}`).join(", ")
    + (averaged && averaged < each.length ? `; the mean is of the ${averaged} with an interval` : "");

  // A comparator that failed a case keeps its mean over the other cases, but does not win by it.
  const meanOf = ({ mean, failures }) => (failures && mean[3] === "better" ? [...mean.slice(0, 3), "failed"] : mean);

  function redraw() {
    const { speedUps } = baselines[picker.selectedIndex], several = speedUps.some(({ each }) => each.length > 1);
    const cases = () => speedUps.flatMap(({ comparator, each }) => each.map(([index, ratio]) => ({ comparator, row: rows[index], ratio })));
    holder.replaceChildren(html("div", {},
      table(speedUps, [textColumn("comparator"), ...ratioColumns(several ? "mean speed-up" : "speed-up", meanOf),
        { title: "cases", value: (item) => [item.failures, several && tally(item)].filter(Boolean).join("; ") }]),
      several && folded("Each case", () =>
        table(cases(), [caseColumn(({ row }) => row), textColumn("comparator"), ...ratioColumns("speed-up", ({ ratio }) => ratio)]))));
  }
  redraw();
  return html("div", { class: "card ranking" }, html("h3", {}, title),
    !isAnswered && html("p", { class: "quiet" }, answer.join(" ")),
    html("div", { class: "controls" }, html("label", {}, "Speed-ups over ", picker)), holder);
}

// With `isAnswered`, the first one's sentence stands above already.
const rankingsOf = (rankings = [], isAnswered = false) => rankings.length > 0 &&
  html("div", { class: "grid" }, rankings.map((ranking, at) => rankingOf(ranking, isAnswered && !at)));
