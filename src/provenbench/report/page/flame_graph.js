// Draws an explanation's flame graphs and timelines. A click on a box widens it to the whole graph.
const ROW_PIXELS = 20;

function costText(cost, unit) {
  if (unit !== "ms") return `${Math.round(cost).toLocaleString("en")} ${unit}`;
  return cost < 1 ? `${rounded(1000 * cost)} µs` : `${rounded(cost)} ms`;
}

function captionOf({ lanes, is_comparison }, whole, unit) {
  const keys = is_comparison && [
    html("span", { class: "key slower" }, "slower or added in B"),
    html("span", { class: "key faster" }, "faster or removed"),
    html("span", { class: "key" }, "within the noise"),
  ];
  const text = lanes.length
    ? `One call on the device, over ${costText(whole, unit)}. Tracing lengthens the gaps between launches.`
    : `Each function lies under its caller, and is as wide as its cost${is_comparison ? " on the side where that is higher. A colour is for the function in all its places, without its callees" : ""}.`;
  return html("figcaption", {}, keys, ` ${text} Click a box to zoom in, and again to zoom out.`);
}

function drawGraph(graph, figure) {
  const { boxes, frames, lanes, unit } = graph;
  const whole = boxes.reduce((end, [, start, width]) => Math.max(end, start + width), 0);
  const area = html("div", { class: "boxes" });
  const pointed = html("p", { class: "pointed", "aria-live": "polite" });
  const topOf = (row) => (lanes.length ? 2 * row + 1 : row) * ROW_PIXELS;

  function described([, , width, frame, a, b]) {
    const [, name, file, state] = frames[frame];
    let cost = costText(a ?? width, unit);
    if (b !== undefined) cost = `${cost} in A, ${costText(b, unit)} in B`;
    return `${name}${file ? ` (${file})` : ""}: ${cost}${lanes.length ? "" : ", with its callees"}${state ? `; ${state}` : ""}`;
  }

  function show(zoomed) {
    const [from, span] = zoomed ? zoomed.slice(1, 3) : [0, whole];
    const margin = span * 1e-9;
    const shown = boxes.filter(([, start, width]) => start + width > from + margin && start < from + span - margin);
    area.style.height = `${shown.reduce((top, [row]) => Math.max(top, topOf(row)), 0) + ROW_PIXELS}px`;
    const labels = lanes.map((name, row) => html("span", { class: "lane", style: `top:${topOf(row) - ROW_PIXELS}px` }, name));
    const buttons = shown.map((box) => {
      const [row, start, width, frame] = box;
      const left = Math.max(0, (start - from) / span);
      const share = Math.min(1, (start + width - from) / span) - left;
      const point = () => (pointed.textContent = described(box));
      return html("button", {
        class: `box ${frames[frame][3]}`, title: described(box), tabindex: share > 0.02 ? 0 : -1,
        style: `top:${topOf(row)}px;left:${100 * left}%;width:${100 * share}%`,
        mouseenter: point, focus: point, click: () => show(box === zoomed ? null : box),
      }, share > 0.02 && frames[frame][0]);
    });
    area.replaceChildren(...labels, ...buttons);
  }

  figure.append(captionOf(graph, whole, unit), area, pointed);
  show(null);
}

data.graphs.forEach((graph, index) => graph && drawGraph(graph, document.getElementById(`graph-${index}`)));
document.getElementById("trace").href = URL.createObjectURL(new Blob([data.trace], { type: "application/json" }));
