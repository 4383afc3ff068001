"""A search's whole grid, as a table and a figure."""

import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from provenbench.files.disk import replacing, write_whole
from provenbench.report.exports import as_csv
from provenbench.tuning.runner import Candidate


def write_grid(stem: Path, title: str, claim: str, grid: list[Candidate]) -> None:
    names = dict.fromkeys(name for candidate in grid for name in candidate.parameters)
    rows = [
        {name: candidate.parameters.get(name) for name in names}
        | {"default": not candidate.parameters, "status": candidate.status}
        | {"reason": candidate.reason, "search_ms": candidate.search_ms}
        | {
            "confirmed_ms": statistics.median(candidate.confirmed_ms)
            if candidate.confirmed_ms
            else None
        }
        | {"processes": len(candidate.confirmed_ms), "chosen": candidate.chosen}
        for candidate in grid
    ]
    write_whole(stem.with_name(f"{stem.name}.csv"), as_csv(rows))
    with (
        matplotlib.rc_context({"text.parse_math": False, "font.size": 9}),
        replacing(stem.with_name(f"{stem.name}.png")) as partial,
    ):
        _figure(title, claim, grid).savefig(partial, format="png", dpi=130)


def _figure(title: str, claim: str, grid: list[Candidate]) -> Figure:
    timed = sorted((c for c in grid if c.search_ms), key=lambda c: c.search_ms or 0)
    untried = sum(candidate.status == "untried" for candidate in grid)
    figure = Figure((8, 4), layout="constrained")
    axes = figure.add_subplot()
    axes.plot(
        range(1, len(timed) + 1),
        [c.search_ms or 0 for c in timed],
        "o",
        color="#999",
        label="search, one process",
    )
    for rank, candidate in enumerate(timed, 1):
        if times := candidate.confirmed_ms:
            middle = statistics.median(times)
            name = ", ".join(
                ["default"] * (not candidate.parameters) + ["chosen"] * candidate.chosen
            )
            reach = [[middle - min(times)], [max(times) - middle]]
            colour = (
                "#0072b2" if candidate.chosen else "#e69f00" if candidate.parameters else "#009e73"
            )
            label = f"{name or 'finalist'}: median and range of {len(times)} fresh processes"
            axes.errorbar(rank, middle, reach, fmt="D", color=colour, capsize=3, label=label)
    counts = (
        f"{len(timed)} passed, {len(grid) - len(timed) - untried} had no time, {untried} untried"
    )
    axes.set(xlabel=f"candidates by rank ({counts})", ylabel="ms (lower is better)", ylim=(0, None))
    axes.set_title(title[:100], loc="left")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(frameon=False)
    figure.supxlabel(claim[:150], size=7.5, color="0.3")
    return figure
