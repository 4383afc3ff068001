"""The result of `bench` and `provenbench time`: a table that ends with the answer."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from provenbench.analysis.compare.side_by_side import SideBySide, Timed, time_of
from provenbench.analysis.summary import NUMERIC
from provenbench.analysis.verdict import Ratio, contradiction
from provenbench.model.numerals import rounded
from provenbench.report.text.footers import days
from provenbench.report.text.terminal import aligned, printable
from provenbench.report.text.wording import OF_SPEED

_OF_THE_ROW = (
    *("status", "reason", "median", "ci_low", "ci_high", "unit"),
    *("device_median", "device_ci_low", "device_ci_high", "throughput", "throughput_unit"),
    *("peak_memory_bytes", "error_over_bound", "device", "driver", "date"),
)
OF_THE_RATIO = ("ratio", "ratio_low", "ratio_high", "verdict")
_NUMERIC = ("wall time", "device time", "95% interval", "throughput", "memory", "ratio")


def as_dicts(compared: SideBySide) -> list[dict[str, object]]:
    return [
        {
            "name": result.name,
            **{name: getattr(result.row, name) for name in _OF_THE_ROW},
            **dict(zip(OF_THE_RATIO, (ratio or Ratio())[:4], strict=True)),
            "clock": compared.clock,
            "notes": "; ".join(filter(None, (*_notes(result, ratio), ratio and compared.withheld)))
            or None,
        }
        for result, ratio in zip(compared.results, compared.ratios, strict=True)
    ]


def _notes(result: Timed, ratio: Ratio | None) -> list[str]:
    return list(filter(None, (*result.notes, ratio and contradiction(ratio))))


@dataclass(frozen=True)
class Display:
    """A comparison in words, for a terminal or a notebook."""

    columns: dict[str, list[str]]
    remarks: list[str]
    answer: str

    def text(self) -> str:
        lines = [*aligned(self.columns.items(), _NUMERIC), "", *self.remarks, self.answer]
        return "\n".join(map(printable, lines))

    def html(self) -> str:
        # The classes keep MathJax from taking a name's dollar signs for a formula.
        table = pd.DataFrame(self.columns).to_html(index=False, border=0)
        remarks = "".join(f"<div>{html.escape(remark)}</div>" for remark in self.remarks)
        answer = f"<p><strong>{html.escape(self.answer)}</strong></p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{remarks}{answer}</div>'


class Timings(pd.DataFrame):
    """A frame that shows as a short table and an `answer`. Frames made from it are plain."""

    _metadata: ClassVar[list[str]] = ["_display", "_shown"]
    _display: Display
    _shown: pd.DataFrame

    @classmethod
    def of(cls, compared: SideBySide) -> "Timings":
        frame = pd.DataFrame(as_dicts(compared))
        numeric = [name for name in frame if name in (*NUMERIC, *OF_THE_RATIO[:3])]
        frame = frame.astype(dict.fromkeys(numeric, float))
        frame["date"] = pd.to_datetime(frame["date"], format="ISO8601", utc=True)
        timings: Timings = cls(frame.copy())
        timings._display, timings._shown = display_of(compared), frame
        return timings

    @property
    def answer(self) -> str:
        """Which is fastest, by how much, and how surely."""
        return self._display.answer

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return pd.DataFrame

    def __repr__(self) -> str:
        return self._display.text() if self._shown.equals(self) else super().__repr__()

    def _repr_html_(self) -> Any:
        return self._display.html() if self._shown.equals(self) else super()._repr_html_()  # type: ignore[misc]


def display_of(compared: SideBySide) -> Display:
    lines = [
        _cells(result, ratio, compared)
        for result, ratio in zip(compared.results, compared.ratios, strict=True)
    ]
    names = dict.fromkeys(name for line in lines for name in line)
    every = {name: [line.get(name, "") for line in lines] for name in names}
    columns = {name: cells for name, cells in every.items() if any(cells)}
    return Display(columns, list(_remarks(compared)), _answer(compared))


def _cells(result: Timed, ratio: Ratio | None, compared: SideBySide) -> dict[str, str]:
    row, on_device = result.row, compared.clock == "device"
    low, high = (row.device_ci_low, row.device_ci_high) if on_device else (row.ci_low, row.ci_high)
    times = {"wall time": _duration(row.median), "device time": _duration(row.device_median)}
    deciding, shown_ms = f"{compared.clock} time", time_of(row, compared.clock)
    cells = {"name": result.name, "status": row.status, deciding: times.pop(deciding)}
    cells["95% interval"] = (
        f"{_duration(low, shown_ms, '')}–{_duration(high, shown_ms)}" if low else ""
    )
    cells |= times
    if row.throughput and row.median and shown_ms:
        rate = rounded(row.throughput * row.median / shown_ms)
        cells["throughput"] = f"{rate} {row.throughput_unit}"
    if row.peak_memory_bytes:
        cells["memory"] = f"{rounded(row.peak_memory_bytes / 2**20)} MiB"
    if ratio and len(compared.fastest) > 1:
        is_baseline = result is next(r for r in compared.results if r.row.median is not None)
        cells["ratio"] = rounded(ratio.ratio)
        cells["verdict"] = "baseline" if is_baseline else ratio.verdict
    return cells


def _duration(ms: float | None, scale_ms: float | None = None, unit: str | None = None) -> str:
    """Format a time in the unit that suits it, or that suits `scale_ms`."""
    if ms is None:
        return ""
    size = scale_ms or ms
    factor, name = (1e3, " µs") if size < 1 else (1, " ms") if size < 1e3 else (1e-3, " s")
    return rounded(ms * factor) + (name if unit is None else unit)


def _remarks(compared: SideBySide) -> Iterator[str]:
    row = compared.results[0].row
    driver = "" if row.driver == "none" else f", driver {row.driver}"
    yield f"{row.device}{driver}, {days([row.date])}"
    names: dict[str, list[str]] = {}
    for result, ratio in zip(compared.results, compared.ratios, strict=True):
        reason = [f"{result.row.status}: {result.row.reason}"] if result.row.reason else []
        for remark in (*reason, *_notes(result, ratio)):
            names.setdefault(remark, []).append(f"`{result.name}`")
    yield from (f"{', '.join(own)}: {remark}" for remark, own in names.items())


def _answer(compared: SideBySide) -> str:
    fastest, lead, by = compared.fastest, compared.lead, f"by {compared.clock} time"
    if compared.withheld:
        return f"No verdict: {compared.withheld}."
    if not fastest:
        is_timed = any(compared.ratios)
        return "Nothing has a device time." if is_timed else "Nothing passed, so there is no time."
    first, unchecked = f"`{fastest[0].name}`", any(r.row.status != "ok" for r in fastest[:2])
    caveat = " The answers were not verified." if unchecked else ""
    if lead is None:
        alone = ", and nothing else can be compared" if compared.results[1:] else ""
        took = _duration(time_of(fastest[0].row, compared.clock))
        return f"{first} takes {took} {by}{alone}.{caveat}"
    speed_up = lead.reversed().as_speed_up()
    winner = OF_SPEED.winner(first, f"`{fastest[1].name}`", speed_up, by=f"{compared.clock} time")
    is_noisy = lead.verdict == "inconclusive" and not lead.of_means
    return f"{winner}{' Measure for longer.' if is_noisy else ''}{caveat}"
