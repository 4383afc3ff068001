"""The list of a study's figures, which is known only once the records are aggregated."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from provenbench.files.disk import write_whole
from provenbench.files.layout import Results
from provenbench.files.ownership import figure_note
from provenbench.sweep import workfiles

if TYPE_CHECKING:
    from provenbench.report.charts.chart import Chart


class ListedFigure(TypedDict):
    formats: Sequence[str]
    caption: str


def figure_list(charts: Sequence["Chart"]) -> dict[str, ListedFigure]:
    return {chart.name: {"formats": chart.formats, "caption": chart.caption} for chart in charts}


def read_figure_list() -> dict[str, ListedFigure]:
    path = Path(workfiles.FIGURE_LIST)
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def write_figure_list(charts: Sequence["Chart"], results: Results) -> None:
    """Write the list and each chart's data, and delete the figures whose data is gone.

    Unchanged data is left untouched, so Snakemake does not draw its figure again.
    """
    wanted = {Path(workfiles.CHART.format(figure=chart.name)): chart.to_json() for chart in charts}
    for path in Path(workfiles.CHART).parent.glob("*.json"):
        if wanted.get(path) != path.read_text("utf-8"):
            results.remove_generated(
                results.figures / f"{path.stem}.{s}" for s in ("png", "svg", "pdf")
            )
            path.unlink()
    noted = [path for path in results.figures.glob("*") if figure_note(path).exists()]
    results.remove_generated(noted)
    for path in noted:
        figure_note(path).unlink()
    for path, text in wanted.items():
        if not path.exists():
            write_whole(path, text)
    write_whole(Path(workfiles.FIGURE_LIST), json.dumps(figure_list(charts)))
