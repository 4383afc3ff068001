"""Finds the table in a CSV file as a spreadsheet saves it."""

import collections
import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from provenbench.formats.result import LeftOut
from provenbench.model.numerals import FORTRAN_NUMBER

MOST_COLUMNS = 1000
_SEPARATORS = ",;\t|"
_START = 2**16  # the characters in which a header is looked for


class Line(NamedTuple):
    number: int
    cells: list[str]
    is_comment: bool = False


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[Line]
    separator: str
    left_out: list[LeftOut]
    """The lines that were skipped although they may be rows."""


def find_table(text: str, is_header: Callable[[list[str]], bool]) -> Table:
    """Return the header and each row below it. Skip titles, comments and blanks."""
    separator, above = _header_place(text, is_header)
    lines = _lines(text, separator, strict=True)
    header = _headings(lines[above])
    if len(header) > MOST_COLUMNS:
        raise ValueError(f"past the limit of {MOST_COLUMNS:,} columns")

    def quoted(line: Line) -> str:
        return f"`{separator.join(line.cells)[:80]}`"

    left_out = [
        LeftOut(f"line {line.number}: {quoted(line)}, which is above the header")
        for line in lines[:above]
        if not line.is_comment and any(map(is_numeric, line.cells))
    ]
    rows = []
    for line in lines[above + 1 :]:
        cells = line.cells
        if line.is_comment:
            why = "a comment; if it is a row, put its first cell in double quotes"
            left_out.append(LeftOut(f"line {line.number}: {quoted(line)}, {why}"))
            continue
        loose = [i for i, c in enumerate(cells) if c and (i >= len(header) or not header[i])]
        if len(cells) < len(header) or any(loose):  # the first column may be a frame's index
            raise ValueError(
                f"line {line.number} does not fit the header's {len(header)} columns: "
                + quoted(line)
            )
        if cells[: len(header)] != header:
            rows.append(Line(line.number, cells[: len(header)]))
    return Table(header, rows, separator, left_out)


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


def _headings(line: Line) -> list[str]:
    cells = list(line.cells)
    if line.is_comment:
        cells[0] = re.sub(r"^#\s+(?!of )", "", cells[0])
    while not cells[-1]:
        cells.pop()
    return cells


def _first_lines(text: str, separator: str) -> list[Line]:
    return _lines(text[:_START], separator, strict=False)[:100]


def _lines(text: str, separator: str, *, strict: bool) -> list[Line]:
    raw = io.StringIO(text, newline="").readlines()
    reader = csv.reader(raw, delimiter=separator, strict=strict, skipinitialspace=True)
    lines, start = [], 0
    try:
        for written in reader:
            if any(cells := [_plain(cell) for cell in written]):
                is_comment = cells[0].startswith("# ") and raw[start].lstrip().startswith("#")
                lines.append(Line(reader.line_num, cells, is_comment))
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None
    return lines


def _plain(cell: str) -> str:
    """Strip the marks that keep a spreadsheet from running a cell or changing its type."""
    return re.sub(r"""^'(?=[=+\-@])|^="(.*)"$""", r"\1", cell.strip())
