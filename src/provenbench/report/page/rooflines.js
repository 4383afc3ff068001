// Each target's measured ceilings, with its results under them.
function rooflineOf([target, listed]) {
  const ceilings = new Map(listed.map(([name, index]) => [name, rows[index]]));
  const rate = (name) => ceilings.get(name)?.throughput, bandwidth = rate("global-bandwidth");
  const roofs = ["fp32", "fp64", "fp16", "matrix-fp16", "matrix-bf16", "matrix-tf32", "matrix-fp64"].filter(rate), first = rows[listed[0][1]];
  const title = html("h5", {}, `${target}: ${first.device}, driver ${first.driver}, ${first.date.slice(0, 10)}`);
  if (!roofs.length) return [title, html("p", { class: "quiet" }, "A roofline needs the fp32, fp64 or fp16 probe, or one of the matrix units.")];
  const dots = data.intensities.filter(([index]) => rows[index].target === target).slice(0, 500);
  const across = [0.1, 1000, ...dots.map(([, intensity]) => intensity)], [left, right] = [least(across), most(across)];
  const under = (peak, intensity) => Math.min(peak, (bandwidth ?? Infinity) * intensity);
  const heights = [...roofs.flatMap((name) => [rate(name), under(rate(name), left)]), ...dots.map(([index]) => rows[index].throughput)];
  const ticks = [0.1, 1, 10, 100, 1000].map((v) => [v, short(v)]);
  const { plot, x, y } = frame(across, heights, ticks, ["FLOP per byte (log)", "GFLOP/s (log), higher is better"], { logX: true, logY: true });
  roofs.forEach((name, at) => {
    const ridge = Math.min(right, Math.max(left, rate(name) / (bandwidth ?? Infinity)));
    const points = [left, ridge, right].map((v) => `${x(v)},${y(under(rate(name), v))}`).join(" ");
    plot.append(svg("polyline", { points, fill: "none", stroke: COLOURS[at], "stroke-width": 1.8 }));
  });
  for (const [index, intensity] of dots) {
    const row = rows[index];
    plot.append(svg("circle", { cx: x(intensity), cy: y(row.throughput), r: 2.8, fill: "var(--ink)", opacity: 0.7 },
      svg("title", {}, `${nameOf(row)}: ${withUnit(row.throughput, "GFLOP/s")}; ${row.details ?? ""}`)));
  }
  return [title, plot, html("div", { class: "legend" },
    roofs.map((name, at) => html("span", {}, html("span", { style: `color:${COLOURS[at]}` }, "━ "), `${name} ${withUnit(rate(name), "GFLOP/s")}`)),
    html("span", {}, bandwidth ? `memory ${withUnit(bandwidth, "GB/s")}` : "memory not probed"),
    rate("fp32") && rate("fp64") && html("span", {}, `FP64 ratio 1:${rounded(rate("fp32") / rate("fp64"), 2)}`))];
}

function sharesTable() {
  return table(data.shares, [
    { title: "case", value: ([index]) => nameOf(rows[index]), wide: true },
    { title: "target", value: ([index]) => rows[index].target },
    { title: "data in cache", value: ([index]) => rows[index].cache },
    { title: "nearest ceiling", value: ([, ceiling]) => `${caseOf(rows[ceiling])}, ${withUnit(rows[ceiling].throughput, rows[ceiling].throughput_unit)}` },
    { title: "share", numeric: true, value: ([, , share]) => share, show: ([, , share]) => `${rounded(100 * share, 2)}%` },
  ]);
}
