"""The figure of a `blas` suite, with the panels that CLBlast's own script draws."""

from collections.abc import Iterator

from provenbench.analysis.points import grouped
from provenbench.analysis.rows import Row, axis_names
from provenbench.files.layout import slug
from provenbench.report.chart import Chart, Panel, labels_of
from provenbench.study.cases import case_name
from provenbench.workloads.blas.axes import AXES, ROUTINES
from provenbench.workloads.blas.suites import SUITES


def is_of_a_suite(row: Row) -> bool:
    suite = SUITES.get(row.get("suite", ""))
    return bool(suite and row.get("panel") in suite.panels and row.get("routine") in ROUTINES)


def suite_charts(rows: list[Row]) -> Iterator[Chart]:
    groups = grouped(rows, lambda row: (row["workload"], row["suite"], row["precision"]))
    for (workload, suite, precision), own in groups.items():
        if not any(row["throughput"] for row in own):
            continue
        # A library that the target lacks would only crowd the legend. The tables say why.
        lines = grouped(zip(own, _labels(own), strict=True), lambda pair: pair[1]).values()
        kept = [
            pair
            for line in lines
            if any(r["status"] != "skipped" for r, _ in line)
            for pair in line
        ]
        panels, own_axes = {}, {}
        for panel, pairs in grouped(kept, lambda pair: pair[0]["panel"]).items():
            title = panel.replace("-", " ")
            along, panels[title] = _panel(pairs)
            own_axes[title] = (
                along,
                "GB/s" if pairs[0][0]["routine"][:4] in ("axpy", "gemv") else "GFLOP/s",
            )
        yield Chart(
            f"{slug(workload)}+{suite}+{precision}",
            f"{workload}: {suite}, {precision}",
            " and ".join(dict.fromkeys(unit for _, unit in own_axes.values())),
            "higher",
            True,
            "n",
            panels,
            across=SUITES[suite].across,
            own_axes=own_axes,
            formats=("png", "svg", "pdf"),
        )


def _varying(rows: list[Row], axes: list[str]) -> list[str]:
    return [axis for axis in axes if len({row.get(axis) for row in rows}) > 1]


def _labels(rows: list[Row]) -> list[str]:
    """With the axes of the user's own, such as a commit."""
    own = _varying(rows, [axis for axis in axis_names(rows) if axis not in AXES])
    return [
        " ".join(filter(None, (label, case_name({axis: row[axis] for axis in own}))))
        for row, label in zip(rows, labels_of(rows), strict=True)
    ]


def _panel(pairs: list[tuple[Row, str]]) -> tuple[str | None, Panel]:
    """Lines over the size or the batch; bars where only the options vary."""
    rows = [row for row, _ in pairs]
    varying = _varying(rows, ["n", *ROUTINES[rows[0]["routine"]]])
    if varying in (["n"], ["batch"]):
        lines = grouped(sorted(pairs, key=lambda pair: pair[0][varying[0]]), lambda pair: pair[1])
        return varying[0], {label: [row for row, _ in line] for label, line in lines.items()}
    named = (f"{case_name({a: row[a] for a in varying or ['n']})} {label}" for row, label in pairs)
    return None, {name: [row] for name, row in zip(named, rows, strict=True)}
