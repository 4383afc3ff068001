"""Finds the table in a CSV file as a spreadsheet saves it, and reads the numbers of its axes."""

import collections
import csv
import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from provenbench.formats.result import Remark
from provenbench.model.numerals import FORTRAN_NUMBER, THOUSANDS_MARKS

MOST_COLUMNS = 1000
_SEPARATORS = ",;\t|"
_START = 2**16  # the characters in which a header is looked for
_GROUPED = re.compile(
    rf"[-+]?[1-9]\d{{0,2}}(?P<mark>[., {THOUSANDS_MARKS}])\d{{3}}((?P=mark)\d{{3}})*"
)
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?")
# The sign tells an exponent from a commit's hash, such as `1234e56`.
_SCIENTIFIC = re.compile(r"[-+]?\d([.,]\d+)?[eE][-+]\d\d?")


class SheetLine(NamedTuple):
    number: int
    cells: list[str]
    is_comment: bool = False


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[SheetLine]
    separator: str
    left_out: list[Remark]
    """The lines that were skipped although they may be rows."""


def find_table(text: str, is_header: Callable[[list[str]], bool]) -> Sheet:
    """Return the header and each row below it. Skip titles, comments and blanks."""
    separator, above = _header_place(text, is_header)
    lines = _lines(text, separator, strict=True)
    header = _headings(lines[above])
    if len(header) > MOST_COLUMNS:
        raise ValueError(f"past the limit of {MOST_COLUMNS:,} columns")

    def quoted(line: SheetLine) -> str:
        return f"`{separator.join(line.cells)[:80]}`"

    left_out = [
        Remark(f"left out: line {line.number}: {quoted(line)}, which is above the header")
        for line in lines[:above]
        if not line.is_comment and any(map(is_numeric, line.cells))
    ]
    rows = []
    for line in lines[above + 1 :]:
        cells = line.cells
        if line.is_comment:
            why = "a comment; if it is a row, put its first cell in double quotes"
            left_out.append(Remark(f"left out: line {line.number}: {quoted(line)}, {why}"))
            continue
        loose = [i for i, c in enumerate(cells) if c and (i >= len(header) or not header[i])]
        if len(cells) < len(header) or any(loose):  # the first column may be a frame's index
            wanted = f"the header's {len(header)} columns"
            raise ValueError(f"line {line.number} does not fit {wanted}: {quoted(line)}")
        if cells[: len(header)] != header:
            rows.append(SheetLine(line.number, cells[: len(header)]))
    return Sheet(header, rows, separator, left_out)


def is_table(text: str) -> bool:
    """Return whether a text's first lines all have cells, or most have equally many."""
    for separator in _SEPARATORS:
        lines = [line.cells for line in _first_lines(text, separator) if not line.is_comment]
        widths = collections.Counter(len(c) for c in lines if len(c) > 1 or is_numeric(c[0]))
        if widths and (widths.total() == len(lines) or 2 * max(widths.values()) > len(lines)):
            return True
    return False


def is_numeric(cell: str) -> bool:
    return bool(re.fullmatch(rf"[-+]?[\d.,]*\d([eE][-+]?\d+)?|{FORTRAN_NUMBER}", cell))


def _header_place(text: str, is_header: Callable[[list[str]], bool]) -> tuple[str, int]:
    """Return the separator, and the number of filled lines above the header."""
    stated = re.match(r'"?sep=(.)', text)
    candidates = []
    for separator in stated[1] if stated else _SEPARATORS:
        for index, line in enumerate(_first_lines(text, separator)):
            cells = _headings(line)
            if is_header(cells) and not any(map(is_numeric, cells)):
                # A title may look like a header too, but has fewer cells. NumPy writes its header
                # as the last comment.
                nearness = index if line.is_comment else -index
                rank = not line.is_comment, sum(map(bool, cells)), nearness
                candidates.append((rank, separator, index))
    if not candidates:
        raise ValueError(
            "no column of values was found. Head one `median`, `value` or with its unit, as "
            "`time_ms`, or name it with `--value COLUMN`"
        )
    return max(candidates, key=lambda place: place[0])[1:]


def _headings(line: SheetLine) -> list[str]:
    cells = list(line.cells)
    if line.is_comment:
        cells[0] = re.sub(r"^#\s+(?!of )", "", cells[0])
    while not cells[-1]:
        cells.pop()
    return cells


def _first_lines(text: str, separator: str) -> list[SheetLine]:
    return _lines(text[:_START], separator, strict=False)[:100]


def _lines(text: str, separator: str, *, strict: bool) -> list[SheetLine]:
    raw = io.StringIO(text, newline="").readlines()
    reader = csv.reader(raw, delimiter=separator, strict=strict, skipinitialspace=True)
    lines, start = [], 0
    try:
        for written in reader:
            if any(cells := [_plain(cell) for cell in written]):
                is_comment = cells[0].startswith("# ") and raw[start].lstrip().startswith("#")
                lines.append(SheetLine(reader.line_num, cells, is_comment))
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None
    return lines


def _plain(cell: str) -> str:
    """Strip the marks that keep a spreadsheet from running a cell or changing its type."""
    return re.sub(r"""^'(?=[=+\-@])|^="(.*)"$""", r"\1", cell.strip())


class MayBeLists(Exception):
    """A column's cells, such as `128,256`, may be numbers or lists. The argument is such a cell."""


def plain_spellings(cells: Collection[str], decimal: str | None) -> dict[str, str]:
    """Map an axis's cells, such as `20.000`, `0,5` or `1E+06`, to how Python prints the number.

    `decimal` is the file's decimal mark, or None if that is in doubt.
    """
    numbers = {cell: float(cell.replace(",", ".")) for cell in filter(_SCIENTIFIC.fullmatch, cells)}
    scientific = {cell: str(value).removesuffix(".0") for cell, value in numbers.items()}
    others = sorted(cell for cell in cells if re.search(r"\d", cell) and cell not in scientific)
    return scientific | _without_marks(others, decimal)


def _without_marks(numerals: list[str], decimal: str | None) -> dict[str, str]:
    """Judge a column's cells together: beside the shape `64,64`, `128,256` is no number either."""
    fits_decimal_commas = all(map(_WITH_DECIMAL_COMMA.fullmatch, numerals))
    if decimal == "comma" and fits_decimal_commas:
        return {cell: cell.replace(".", "").replace(",", ".") for cell in numerals}
    marked = [cell for cell in numerals if not re.fullmatch(r"[-+]?\d+", cell)]
    marks = {match["mark"] if (match := _GROUPED.fullmatch(cell)) else "" for cell in marked}
    if len(marks) != 1 or not (mark := marks.pop()):
        if marked and fits_decimal_commas and not decimal:
            raise MayBeLists(marked[0])
        return {}
    has_millions = any(cell.count(mark) > 1 for cell in marked)
    if mark == "." and decimal == "point" and not has_millions:
        return {}
    # A list has no item such as `024`, and seldom stands beside a single number.
    is_surely_numbers = len(marked) < len(numerals) or any(f"{mark}0" in cell for cell in marked)
    if mark in ", " and not is_surely_numbers:
        raise MayBeLists(marked[0])
    if mark in ".," and not decimal and not has_millions:
        raise ValueError(
            f"`{marked[0]}` may have a decimal mark or a thousands mark; say which mark is the "
            "decimal one, with `--decimal point` or `--decimal comma`"
        )
    return {cell: cell.replace(mark, "") for cell in marked}
