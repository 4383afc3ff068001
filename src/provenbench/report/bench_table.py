"""The frame that `bench` returns, which can also plot and profile its functions."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from provenbench.analysis.compare.side_by_side import current_points, deciding_clock
from provenbench.analysis.summary import NUMERIC
from provenbench.model.errors import suggest
from provenbench.records.record import Record
from provenbench.report.text import grids, timings
from provenbench.report.text.displays import AnsweringFrame
from provenbench.report.text.grids import PointTable
from provenbench.study.cases import COMPARATOR_AXIS
from provenbench.study.figures import FigureEntry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = "median", "device_median", "throughput", "peak_memory_bytes"
Explainer = Callable[[Sequence[str], float | None, Mapping[str, Any]], AnsweringFrame]


class MeasuredPoint(NamedTuple):
    values: Mapping[str, Any]
    """The value of each axis, as the user gave it."""
    table: PointTable


class Timings(AnsweringFrame):
    """The result of `bench`: a row for each function at each point."""

    _metadata = [*AnsweringFrame._metadata, "_records"]  # noqa: RUF012
    _records: Sequence[Record]
    _explainer: Explainer | None = None

    @classmethod
    def showing(cls, points: Sequence[MeasuredPoint], explainer: Explainer) -> "Timings":
        frame = pd.DataFrame(
            {"name": row["name"], **point.values} | row
            for point in points
            for row in timings.as_dicts(point.table.compared)
        )
        numeric = [name for name in frame if name in (*NUMERIC, *timings.OF_THE_RATIO[:3])]
        frame = frame.astype(dict.fromkeys(numeric, float))
        frame["date"] = pd.to_datetime(frame["date"], format="ISO8601", utc=True)
        table = cls.shown_as(frame, [grids.display_of([point.table for point in points])])
        table._records = [side.record for point in points for side in point.table.compared.sides]
        table._explainer = explainer
        return table

    def explain(self, *names: str, seconds: float | None = None, **axes: Any) -> AnsweringFrame:
        """Profile the functions, and return a row for each function or kernel within them.

        Each function is held against the first. `names` choose among the functions that passed,
        and with one name, the rows say where that function's time goes. `axes` choose points.
        """
        if self._explainer is None:
            raise ValueError("a table that was pickled has lost its functions; call `bench` again")
        return self._explainer(names, seconds, axes)

    def plot(  # type: ignore[override]
        self,
        *,
        x: str | None = None,
        col: str | None = None,
        measure: str | None = None,
        baseline: str | None = None,
        title: str = "bench",
    ) -> "Figure":
        """Draw the results as a report would, with a colour for each function.

        `x` and `col` name the axes that run along a panel and across the panels. `measure` is
        `median`, `device_median`, `throughput` or `peak_memory_bytes`. With the name of a function
        as `baseline`, the figure shows speed-ups.
        """
        from provenbench.report.charts import figures
        from provenbench.report.charts.scales import Palette
        from provenbench.report.charts.study_charts import workload_charts
        from provenbench.report.workload_results import WorkloadResults

        points = current_points(self._records)
        if not (timed := [point.row for point in points if point.row.median is not None]):
            raise ValueError("no function passed its check, so there is nothing to plot")
        axes = [axis for axis in self._records[0].axes if axis != COMPARATOR_AXIS]
        names = dict.fromkeys(str(row.axes[COMPARATOR_AXIS]) for row in timed)
        measures = [m for m in _MEASURES if any(getattr(row, m) for row in timed)]
        for argument, value, known in (
            ("x", x, axes),
            ("col", col, axes),
            ("measure", measure, measures),
            ("baseline", baseline, names),
        ):
            if value is not None and value not in known:
                raise ValueError(
                    f"`{argument}`: the results have no `{value}`; {suggest(value, known)}"
                )
        clock = self._records[0].about["side"]["clock"] or deciding_clock(timed)
        has_rates = all(row.throughput for row in timed)
        usual = "device_median" if clock == "device" else "throughput" if has_rates else "median"
        entry = FigureEntry(x=x, col=col, measure=measure or usual, baseline=baseline)
        palette = Palette()  # the first figure deals the colours, so a baseline changes none
        for figure in entry.model_copy(update={"baseline": None}), entry:
            charts = workload_charts(WorkloadResults(title, points, [figure]), palette)
        if charts[1:]:
            warnings.warn("the figure has only the first panels; try another `x`", stacklevel=2)
        return figures.for_notebook(charts[0])
