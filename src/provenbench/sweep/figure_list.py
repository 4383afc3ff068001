"""The list of a study's figures, which is known only once the records are aggregated."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.files.layout import Results
from provenbench.sweep import workfiles

if TYPE_CHECKING:
    from provenbench.report.chart import Chart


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
            for suffix in ("png", "svg", "pdf"):
                (results.figures / f"{path.stem}.{suffix}").unlink(missing_ok=True)
            path.unlink()
    for path in results.figures.glob("*"):  # release 0.2 noted its figures in `results/.made`
        if (note := results.folder / ".made" / digest(f"figures/{path.name}")[:32]).exists():
            path.unlink()
            note.unlink()
    for path, text in wanted.items():
        if not path.exists():
            write_whole(path, text)
    write_whole(Path(workfiles.FIGURE_LIST), json.dumps(figure_list(charts)))
