"""Reads a CSV of results. Each column is a value, a column of the summary, or else an axis."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from provenbench.formats.cells import MayBeLists, Sheet, find_table, is_numeric, plain_spellings
from provenbench.formats.columns import Column, column_of, failure_in, key_of_heading, reader_for
from provenbench.formats.result import ImportedResult, Remark, iso_date
from provenbench.model import units
from provenbench.model.errors import suggest
from provenbench.model.numerals import exponent_precisions, number
from provenbench.study import columns
from provenbench.study.cases import case_name
from provenbench.study.config import Import

_MAIN = ("reported", "median", "p50", "value", "result", "mean", "avg", "average", "time")
_VAGUE = ("value", "result")
_BESIDE = {"median": "median", "p50": "median", "p95": "p95", "min": "min", "se": "se"}
_UNUSED = ("max", "sd", "std", "stddev", "ci_low", "ci_high", "p90", "p99")
_STATISTICS = {*_MAIN, *_BESIDE, *_UNUSED}
_DESCRIBING = (
    *("workload", "case", "target", "metric", "unit", "better"),
    *("reason", "device", "driver", "label", "date"),
)
_TOTALS = ("total", "grand total", "average", "geomean", "geometric mean")
_NOTHING = ("", "-", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none")


def read(text: str, source: Import) -> Iterator[ImportedResult | Remark]:
    named = {key_of_heading(name) for name in source.value}

    def has_values(cells: list[str]) -> bool:
        return any(c.unit or c.name in _MAIN or c.key in named for c in map(column_of, cells))

    table = find_table(text, has_values)
    layout, keys = _Layout(table, source), list(map(key_of_heading, table.header))
    ignored = {key_of_heading(name) for name in source.ignore}
    results: dict[tuple[object, ...], ImportedResult] = {}
    left_out, unread = list(table.left_out), set()
    for line, cells, _ in table.rows:
        is_last = len(table.rows) > 2 and line == table.rows[-1].number
        if is_last and cells[0].lower().rstrip(":") in _TOTALS:
            why = "a summary of the rows above it"
            left_out.append(Remark(f"left out: line {line}: `{cells[0]}`, {why}"))
            continue
        if len(cells) > 1 and all(cell.lower() in _NOTHING for cell in cells):
            left_out.append(Remark(f"left out: line {line}, which has no name and no value"))
            continue
        row = _Row(zip(keys, cells, strict=True), ignored)
        try:
            for result in layout.results(row):
                same = result.system, result.workload, result.case, result.metric, result.unit
                identity = *same, result.label, result.date, result.device
                if results.setdefault(identity, result) is not result:
                    raise ValueError(
                        f"a second row for `{result.case or result.workload}`; add a `label` "
                        "column to tell repeats apart"
                    )
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
        unread |= row.unread
    if lost := dict.fromkeys(h for h, key in zip(table.header, keys, strict=True) if key in unread):
        names = ", ".join(f"`{heading}`" if heading else "with no heading" for heading in lost)
        left_out.append(Remark(f"left out: the column{'s' * (len(lost) > 1)} {names}"))
    return iter([*results.values(), *left_out, *layout.remarks])


class _Row:
    """A row's cells by column. `unread` names the filled cells that were never taken."""

    def __init__(self, cells: Iterable[tuple[str, str]], ignored: Collection[str]) -> None:
        kept = [(key, "" if key in ignored else cell) for key, cell in cells]
        self.cells = dict(kept)
        self.unread = {key for key, cell in kept if cell.lower() not in _NOTHING}

    def has(self, key: str) -> bool:
        return self.cells.get(key, "").lower() not in _NOTHING

    def take(self, key: str) -> str:
        self.unread.discard(key)
        return self.cells.get(key, "")


class _Layout:
    """The role of each column: the main value, a statistic beside it, a metric or an axis."""

    def __init__(self, table: Sheet, source: Import) -> None:
        self._source = source
        every = [column_of(heading) for heading in table.header if heading]
        keys = [column.key for column in every]
        named, ignored = (set(map(key_of_heading, n)) for n in (source.value, source.ignore))
        for name in (named | ignored) - set(keys):
            raise ValueError(f"no such column `{name}`; {suggest(name, keys)}")
        reserved = columns.FIXED - {*_MAIN, *_BESIDE}
        optional = {*columns.OPTIONAL} - {*columns.OF_THE_STACK}
        if optional <= {*keys}:  # as in a table that provenbench wrote, whose axes come earlier
            last = keys[min(map(keys.index, optional)) :]
            reserved |= (
                {columns.ENERGY}
                | optional
                | {name for name in columns.OF_THE_STACK if name in last}
            )
            reserved |= {*columns.OF_SCALING} if {*columns.OF_SCALING} <= {*keys} else set()
        rest = [c for c in every if c.key not in ignored and c.key not in reserved - named]
        # A size with its unit, such as `Size (MB)`, is an axis.
        metrics = [c for c in rest if c.unit and (c.unit == "%" or units.usually_better(c.unit))]
        numeric = [c for c in rest if c.name in _STATISTICS or c.key in named or c in metrics]
        plain = {"status", *(c.key for c in rest if c not in numeric)} - ignored
        places = list(enumerate(map(key_of_heading, table.header)))
        self._outcomes = {
            key: reader
            for index, key in places
            if key in plain and (reader := reader_for(key, _filled_cells(table, index)))
        }
        self._axes = [c.key for c in rest if c not in numeric and c.key not in self._outcomes]
        self._beside = [c for c in numeric if c.name in _BESIDE]
        main = sorted((c for c in numeric if c.name in _MAIN), key=lambda c: _MAIN.index(c.name))
        self._vague = [c.key for c in main if c.name in _VAGUE]
        if "unit" not in keys and any(c.unit for c in main):  # a `result` may be a checksum
            main = [c for c in main if c.unit or c.name not in _VAGUE]
        self._main = [] if named else main
        others = [c for c in numeric if (c.key in named if named else c.name not in _STATISTICS)]
        self._gflops = next((c for c in others if c.unit == "GFLOP/s" and self._main), None)
        self._others = [column for column in others if column != self._gflops]
        if not self._main and not self._others:
            raise ValueError("no column of values was found; name one with `--value COLUMN`")
        used = {*self._main, *self._others, *self._beside, self._gflops}
        in_use = {*(column.key for column in used if column), *self._axes, *self._outcomes}
        _require_distinct(keys, (in_use | {*self._vague, *_DESCRIBING}) - ignored)
        values = [(i, c) for i, c in enumerate(map(column_of, table.header)) if c in used]
        written = [column.bare(row.cells[i]) for row in table.rows for i, column in values]
        self._decimal = source.decimal or _decimal_mark(written)
        self._point_is_in_doubt = not self._decimal and _suggests_decimal_commas(table, written)
        self._precisions = exponent_precisions(" ".join(written))
        self.remarks: list[Remark] = []
        self._spellings = {k: self._axis_spellings(table, i) for i, k in places if k in self._axes}

    def _axis_spellings(self, table: Sheet, index: int) -> dict[str, str]:
        """Return the plain spelling of each number that an axis writes in the file's locale."""
        cells, heading = _filled_cells(table, index), table.header[index]
        has_commas = table.separator != "," and any("," in cell for cell in cells)
        is_in_doubt = has_commas or _suggests_decimal_commas(table, list(cells))
        try:
            return plain_spellings(cells, self._decimal or (None if is_in_doubt else "point"))
        except ValueError as error:
            raise ValueError(f"`{heading}`: {error}") from None
        except MayBeLists as cell:
            why = f"`{cell}` may be a list; if it is a number, write it in the form 1234.5"
            self.remarks.append(Remark(f"warning: the axis `{heading}` stays text, since {why}"))
            return {}

    def results(self, row: _Row) -> Iterator[ImportedResult]:
        given = self._main_columns(row) + [c for c in self._others if row.has(c.key)]
        for column in given or [*self._main, *self._others][:1]:  # an empty row is a failure
            result = self._described(row, column)
            if failed := self._failure(row, column):
                result.status, word = failed
                result.reason = _reason(result.status, word, row.take("reason"))
                row.unread -= {*self._vague, *(c.key for c in (*given, *self._beside))}
            else:
                self._fill(result, row, column)
            yield result

    def _failure(self, row: _Row, column: Column) -> tuple[str, str] | None:
        """Return the status of the failure that a row states, and the words that state it."""
        row.unread -= self._outcomes.keys()
        for key, reader in self._outcomes.items():
            word = row.cells[key]
            try:
                if row.has(key) and (status := reader(word)):
                    return status, word if failure_in(word) else f"{key} is {word}"
            except ValueError as error:
                raise ValueError(f"{error}, or leave it out with `--ignore {key}`") from None
        said = (row.cells[key] for key in (*self._vague, column.key))
        return next(((status, word) for word in said if (status := failure_in(word))), None)

    def _main_columns(self, row: _Row) -> list[Column]:
        """Return the main value's column, and those that hold another quantity than it does."""
        quantities: dict[str, Column] = {}
        for column in (column for column in self._main if row.has(column.key)):
            is_further = column.unit or (column.name in _VAGUE and row.has("unit"))
            if not quantities or (is_further and not row.has("metric")):
                unit = column.unit or row.cells.get("unit") or self._source.unit or ""
                quantities.setdefault((units.scale_of(unit) or [unit])[0], column)
        return list(quantities.values())

    def _described(self, row: _Row, column: Column) -> ImportedResult:
        source = self._source
        unit = column.unit or row.cells.get("unit") or source.unit or ""
        if unit == row.cells.get("unit"):
            row.take("unit")
        if not unit and row.has(column.key):
            raise ValueError(f"`{column.key}` has no unit; give one with `--unit`")
        better = row.take("better").lower() or units.usually_better(unit)
        if better not in ("lower", "higher", None):
            raise ValueError(f"`better` is `{better}`, and not `lower` or `higher`")
        if column.unit and row.has("unit") and unit != row.cells["unit"]:
            better = units.usually_better(unit) or better  # `better` is about the other quantity
        workload = row.take("workload") or Path(source.file).stem
        system = row.take("target") if "target" in row.cells else None
        result = ImportedResult("a table", system, workload, unit, better, column.key)
        given = ((axis, row.take(axis)) for axis in self._axes)
        result.axes = {axis: self._spellings[axis].get(cell, cell) for axis, cell in given if cell}
        result.case = row.take("case") or case_name(result.axes)
        result.device, result.driver, result.label, date = (
            row.take(n) or None for n in ("device", "driver", "label", "date")
        )
        result.date = iso_date(date) if date and not source.date else None
        if repeat := re.fullmatch(r"run_?(\w{1,3})", column.name):
            result.label = repeat[1].upper()
        if repeat or column.name in (*_MAIN, *_BESIDE):
            result.metric = row.take("metric") or None
        else:
            result.metric = column.name or None
        return result

    def _fill(self, result: ImportedResult, row: _Row, column: Column) -> None:
        result.reported = self._number(row, column)
        if column.name not in _MAIN or result.reported is None:
            return
        is_first = column == self._main_columns(row)[0]
        for statistic in self._beside:
            unit = statistic.unit or (result.unit if is_first else None)
            factor = unit is not None and units.factor(unit, result.unit)
            if factor and (value := self._number(row, statistic)) is not None:
                result.summary[_BESIDE[statistic.name]] = value * factor
        seconds = units.factor(result.unit, "s")
        if self._gflops and seconds and (rate := self._number(row, self._gflops)):
            result.flops = rate * 1e9 * result.summary.get("median", result.reported) * seconds

    def _number(self, row: _Row, column: Column) -> float | None:
        if not row.has(column.key):
            return None
        text = column.bare(row.take(column.key)) or row.cells[column.key]
        try:
            if self._point_is_in_doubt and re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", text):
                raise ValueError(
                    f"`{text}` may have a decimal point or a thousands point; say which mark is "
                    "the decimal one, with `--decimal point` or `--decimal comma`"
                )
            return number(text, self._decimal, self._precisions)
        except ValueError as error:
            raise ValueError(f"`{column.key}`: {error}") from None


def _require_distinct(keys: list[str], in_use: set[str]) -> None:
    """Refuse a repeated heading, unless its columns are left out anyway."""
    if repeated := sorted(key for key in in_use if keys.count(key) > 1):
        options = " ".join(f"--ignore {key}" for key in repeated)
        raise ValueError(
            f"two columns are headed `{repeated[0]}`; rename repeated headings, or leave their "
            f"columns out with `{options}`"
        )


def _filled_cells(table: Sheet, index: int) -> set[str]:
    return {cell for row in table.rows if (cell := row.cells[index]).lower() not in _NOTHING}


def _reason(status: str, word: str, given: str) -> str:
    if word.lower() == status:
        return given or f"the file says {status}"
    return ": ".join(filter(None, (f"the file says {word}", given)))


def _decimal_mark(cells: Iterable[str]) -> str | None:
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


def _suggests_decimal_commas(table: Sheet, values: list[str]) -> bool:
    """Spreadsheets separate by semicolons where the comma is the decimal mark."""
    if table.separator in ",;":
        return table.separator == ";"
    cells = (cell for row in table.rows for cell in row.cells)
    # A program that writes the decimal 1.250 with its last zero would write 980 as 980.000.
    is_uneven = any(map(str.isdecimal, values)) and any(re.search(r"\.\d\d0$", v) for v in values)
    return is_uneven or any(re.fullmatch(r"\d+,\d\d?", cell) for cell in cells)
