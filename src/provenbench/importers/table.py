"""A plain CSV of results. A column is a value, one of our own columns, or else an axis."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from provenbench.importers.cells import Line, find_table, is_numeric
from provenbench.importers.result import ImportedResult, LeftOut, iso_date
from provenbench.model import units
from provenbench.model.errors import suggest
from provenbench.model.numerals import number
from provenbench.study import columns
from provenbench.study.cases import case_name
from provenbench.study.config import Import

_MAIN = ("reported", "median", "p50", "value", "result", "mean", "avg", "average", "time")
_BESIDE = {"median": "median", "p50": "median", "p95": "p95", "min": "min", "se": "se"}
_UNUSED = ("max", "sd", "std", "stddev", "ci_low", "ci_high", "p90", "p99")
_UNITS = {"gflops": "GFLOP/s", "tflops": "TFLOP/s", "percent": "%", "%": "%", "fps": "fps"}
_TOTALS = ("total", "grand total", "average", "geomean", "geometric mean")
_NOTHING = ("", "-", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none")
_FAILED = dict.fromkeys(("fail", "failed", "error", "dnf", "crashed"), "crashed")
_FAILED |= {"wrong": "wrong", "timeout": "timeout", "skipped": "skipped", "pending": "skipped"}


@dataclass(frozen=True)
class _Column:
    """A column's heading, parsed: `Time (ms)` has the name `time` and the unit `ms`."""

    key: str
    name: str
    unit: str | None

    def bare(self, cell: str) -> str:
        """Strip the heading's unit, which a cell may repeat."""
        return cell.removesuffix(self.unit or "").rstrip()


def _key(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def _column(heading: str) -> _Column:
    key = _key(heading)
    if bracketed := re.fullmatch(r"(.*?)\s*[(\[](.+)[)\]]", heading):
        return _Column(key, _key(bracketed[1]), _UNITS.get(bracketed[2].lower(), bracketed[2]))
    if rate := re.fullmatch(r"(.*?)_?([a-z]+)(_per_|/)(s|sec|second)", key):
        thing = {"gflop": "GFLOP", "gb": "GB", "mb": "MB"}.get(rate[2], rate[2])
        return _Column(key, rate[1], f"{thing}/s")
    name, _, last = key.rpartition("_")
    # `min` is a statistic here, and a lone `h` or `s` a size.
    if last in _UNITS or (units.is_time(last) and last not in ("min", "h") and len(key) > 1):
        return _Column(key, name, _UNITS.get(last, last))
    return _Column(key, key, None)


def read(text: str, source: Import) -> Iterator[ImportedResult | LeftOut]:
    named = [_key(name) for name in source.value]

    def has_values(cells: list[str]) -> bool:
        return any(c.unit or c.name in _MAIN or c.key in named for c in map(_column, cells))

    header, lines = find_table(text, has_values)
    layout = _Layout(header, lines, source)
    results: dict[tuple[object, ...], ImportedResult] = {}
    left_out = []
    for line, cells in lines:
        if cells is lines[-1][1] and len(lines) > 2 and cells[0].lower().rstrip(":") in _TOTALS:
            left_out.append(LeftOut(f"line {line}: `{cells[0]}`, a summary of the rows above it"))
            continue
        try:
            for result in layout.results(dict(zip(map(_key, header), cells, strict=True))):
                same = result.system, result.workload, result.case, result.metric, result.unit
                identity = *same, result.label, result.date, result.device
                if results.setdefault(identity, result) is not result:
                    raise ValueError(
                        f"a second row for `{result.case or result.workload}`; add a `label` "
                        "column to tell repeats apart"
                    )
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    return iter([*results.values(), *left_out])


class _Layout:
    """The role of each column: the main value, a statistic beside it, a metric or an axis."""

    def __init__(self, header: list[str], lines: list[Line], source: Import) -> None:
        self._source = source
        every = [_column(heading) for heading in header if heading]
        keys = [column.key for column in every]
        if len(set(keys)) < len(keys):
            raise ValueError(f"two columns are headed `{max(keys, key=keys.count)}`")
        named, ignored = ([_key(n) for n in names] for names in (source.value, source.ignore))
        for name in {*named, *ignored} - set(keys):
            raise ValueError(f"no such column `{name}`; {suggest(name, keys)}")
        own = columns.FIXED - {*_MAIN, *_BESIDE}
        rest = [c for c in every if c.key not in ignored and (c.key in named or c.key not in own)]
        # A size with its unit, such as `Size (MB)`, is an axis.
        numeric = [c for c in rest if c.name in (*_MAIN, *_BESIDE, *_UNUSED) or c.key in named]
        numeric += [
            c
            for c in rest
            if c not in numeric and c.unit and (c.unit == "%" or units.usually_better(c.unit))
        ]
        self._axes = [c.key for c in rest if c not in numeric]
        self._beside = [c for c in numeric if c.name in _BESIDE]
        self._main = sorted(
            (c for c in numeric if c.name in _MAIN), key=lambda c: _MAIN.index(c.name)
        )
        self._others = [c for c in numeric if c.name not in (*_MAIN, *_BESIDE, *_UNUSED)]
        if named:
            self._main, self._others = [], [c for c in numeric if c.key in named]
        self._gflops = next((c for c in self._others if c.unit == "GFLOP/s" and self._main), None)
        self._others = [column for column in self._others if column != self._gflops]
        if not self._main and not self._others:
            raise ValueError("no column of values was found; name one with `--value COLUMN`")
        places = [(i, column) for i, column in enumerate(map(_column, header)) if column in numeric]
        written = [column.bare(cells[i]) for _, cells in lines for i, column in places]
        self._decimal = source.decimal or _decimal_mark(written)

    def results(self, row: dict[str, str]) -> Iterator[ImportedResult]:
        given = [c for c in self._main if row[c.key].lower() not in _NOTHING][:1]
        given += [c for c in self._others if row[c.key].lower() not in _NOTHING]
        for column in given or [*self._main, *self._others][:1]:  # an empty row is a failure
            result = self._described(row, column)
            said = (row.get("status", "").lower(), row[column.key].lower())
            if status := next((_FAILED[word] for word in said if word in _FAILED), None):
                result.status = status
                result.reason = row.get("reason") or f"the file says {status}"
            else:
                self._fill(result, row, column)
            yield result

    def _described(self, row: dict[str, str], column: _Column) -> ImportedResult:
        source = self._source
        unit = column.unit or row.get("unit") or source.unit or ""
        if not unit and row[column.key].lower() not in _NOTHING:
            raise ValueError(f"`{column.key}` has no unit; give one with `--unit`")
        better = row.get("better", "").lower() or units.usually_better(unit)
        if better not in ("lower", "higher", None):
            raise ValueError(f"`better` is `{better}`, and not `lower` or `higher`")
        workload = row.get("workload") or Path(source.file).stem
        result = ImportedResult("a table", row.get("target"), workload, unit, better, column.key)
        result.axes = {axis: row[axis] for axis in self._axes if row[axis]}
        result.case = row.get("case") or case_name(result.axes)
        result.device, result.driver, result.label = (
            row.get(n) or None for n in ("device", "driver", "label")
        )
        result.date = iso_date(row["date"]) if row.get("date") and not source.date else None
        result.metric = row.get("metric") or None
        if repeat := re.fullmatch(r"run_?(\w{1,3})", column.name):
            result.label = repeat[1].upper()
        elif column.name not in (*_MAIN, *_BESIDE):
            result.metric = column.name or None
        return result

    def _fill(self, result: ImportedResult, row: dict[str, str], column: _Column) -> None:
        result.reported = self._number(row, column)
        if column.name not in _MAIN or result.reported is None:
            return
        for other in self._beside:
            factor = units.factor(other.unit or result.unit, result.unit)
            if factor and (value := self._number(row, other)) is not None:
                result.summary[_BESIDE[other.name]] = value * factor
        seconds = units.factor(result.unit, "s")
        if self._gflops and seconds and (rate := self._number(row, self._gflops)):
            result.flops = rate * 1e9 * result.summary.get("median", result.reported) * seconds

    def _number(self, row: dict[str, str], column: _Column) -> float | None:
        text = row[column.key]
        if text.lower() in _NOTHING:
            return None
        text = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", text).replace("−", "-")
        try:
            return number(column.bare(text), self._decimal)
        except ValueError as error:
            raise ValueError(f"`{column.key}`: {error}") from None


def _decimal_mark(cells: list[str]) -> str | None:
    """Find the decimal mark that fits every cell: `1.234` beside `0,5` is over a thousand."""
    marks = {"point", "comma"}
    for cell in filter(is_numeric, cells):
        fits = set()
        for mark in marks:
            with contextlib.suppress(ValueError):
                number(cell, mark)
                fits.add(mark)
        marks = fits or marks
    return marks.pop() if len(marks) == 1 else None
