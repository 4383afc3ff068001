"""A search's whole grid, as a table and a figure."""

from pathlib import Path

import matplotlib
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from provenbench.files.disk import replacing, write_whole
from provenbench.files.ownership import CREATOR
from provenbench.measure.tune.search import Candidate
from provenbench.report.charts.fonts import fonts_for
from provenbench.report.text.exports import csv_text

_COLUMNS = ["default", "status", "reason", "search_ms", "confirmed_ms", "processes", "chosen"]


def write_grid(stem: Path, title: str, claim: str, grid: list[Candidate]) -> None:
    """Write `stem.csv` and `stem.png`. `claim` names the device, driver and date."""
    parameters = pd.DataFrame([candidate.parameters for candidate in grid], dtype=object)
    confirmed = pd.DataFrame([candidate.confirmed_ms for candidate in grid], dtype=float)
    outcomes = pd.DataFrame(grid).assign(
        default=[not candidate.parameters for candidate in grid],
        confirmed_ms=confirmed.median(axis=1),
        processes=confirmed.count(axis=1),
        low=confirmed.min(axis=1),
        high=confirmed.max(axis=1),
    )
    table = parameters.assign(**{name: outcomes[name] for name in _COLUMNS})
    write_whole(stem.with_name(f"{stem.name}.csv"), csv_text(table))
    with (
        matplotlib.rc_context({"font.size": 9}),
        fonts_for(title + claim, f"{stem}.png"),
        replacing(stem.with_name(f"{stem.name}.png")) as partial,
    ):
        figure = _figure(title, claim, outcomes)
        figure.savefig(partial, format="png", dpi=130, metadata={"Software": CREATOR})


def _figure(title: str, claim: str, outcomes: pd.DataFrame) -> Figure:
    timed = outcomes[outcomes["search_ms"].astype(float) > 0].sort_values(
        "search_ms", kind="stable"
    )
    timed = timed.assign(rank=range(1, len(timed) + 1))
    figure = Figure((8, 4), layout="constrained")
    axes = figure.add_subplot()
    sns.scatterplot(
        timed, x="rank", y="search_ms", color="#999", lw=0, label="search, one process", ax=axes
    )
    for row in timed[timed["processes"] > 0].to_dict("records"):
        name = ", ".join(role for role in ("default", "chosen") if row[role]) or "finalist"
        colour = "#0072b2" if row["chosen"] else "#009e73" if row["default"] else "#e69f00"
        label = f"{name}: median and range of {row['processes']} fresh processes"
        middle = row["confirmed_ms"]
        reach = [[middle - row["low"]], [row["high"] - middle]]
        axes.errorbar(row["rank"], middle, reach, fmt="D", color=colour, capsize=3, label=label)
    untried = (outcomes["status"] == "untried").sum()
    failed = len(outcomes) - len(timed) - untried
    counts = f"{len(timed)} passed, {failed} had no time, {untried} untried"
    axes.set(xlabel=f"candidates by rank ({counts})", ylabel="ms (lower is better)", ylim=(0, None))
    axes.set_title(title[:100], loc="left")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    if len(timed):
        axes.legend(frameon=False)
    figure.supxlabel(claim[:150], size=7.5, color="0.3")
    return figure
