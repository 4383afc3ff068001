"""Reads a text file as a table: its numbers, the words between them, and its columns."""

import itertools
import math
import re
from dataclasses import dataclass
from decimal import Decimal

from provenbench.model.numerals import exponent_precisions, in_e_notation

Number = float | Decimal
Cell = Number | str

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?", re.ASCII)
_MAYBE_FORTRAN = re.compile(r'(?<![^\s,;"])[-+]?\d*\.\d*[-+dDqQ][^\s,;"]+')
_DOUBLE_DIGITS = 21  # `%.20e` is the longest usual way to print a double


@dataclass(frozen=True)
class Table:
    """A text file's cells."""

    blocks: list[list[list[Number]]]
    """The numbers of each line, in runs of lines that share their columns."""
    words: list[tuple[int, str]]
    """Each word or empty cell, with the count of numbers before it."""

    @property
    def rows(self) -> list[list[Number]]:
        return [row for block in self.blocks for row in block]


def read_table(text: str) -> Table:
    """Split a text at spaces, commas and semicolons."""
    precisions = exponent_precisions(text)
    text = _MAYBE_FORTRAN.sub(lambda cell: in_e_notation(cell[0], precisions), text)
    has_semicolons = text.count(";") > 1
    lines = [_cells(line, has_semicolons) for line in text.replace('"', " ").splitlines()]
    blocks = [
        [[cell for cell in line if not isinstance(cell, str)] for line in run]
        for _, run in itertools.groupby(lines, _layout)
    ]
    words: list[tuple[int, str]] = []
    for place, cell in enumerate(itertools.chain.from_iterable(lines)):
        if isinstance(cell, str):
            words.append((place - len(words), cell))
    return Table([block for block in blocks if block[0]], words)


def _layout(line: list[Cell]) -> list[str | None]:
    """Return what the lines of one block share. A lone number's label is part of that."""
    is_word = [isinstance(cell, str) for cell in line]
    is_labelled = is_word.count(False) == 1 or (any(is_word[:1]) and str(line[0]).startswith("#"))
    return [(cell if is_labelled else "") if isinstance(cell, str) else None for cell in line]


def _cells(line: str, has_semicolons: bool) -> list[Cell]:
    line = line.rstrip(",; \t")
    if has_semicolons and ";" in line:
        line = _with_decimal_points(line)
    fields = re.split("[,;]", line) if line else []
    cells: list[Cell] = []
    for index, field in enumerate(fields):
        words = field.split() or [""]
        # `1,05` must not pass for `1,5`, in case that comma is a decimal one.
        is_fraction = index and field.startswith("0") and words[0][1:].isdecimal()
        cells += [words[0] if is_fraction else _cell(words[0]), *map(_cell, words[1:])]
    return cells


def _with_decimal_points(line: str) -> str:
    """Rewrite a spreadsheet's line such as `1;2,5`, unless its commas may separate numbers."""
    fields = [field.strip() for field in line.split(";")]
    marked = (field for field in fields if re.fullmatch(r"[-+\d.,eE\s]*[.,][-+\d.,eE\s]*", field))
    if not all(map(_WITH_DECIMAL_COMMA.fullmatch, marked)):
        return line
    return ";".join(f.replace(",", ".") if _WITH_DECIMAL_COMMA.fullmatch(f) else f for f in fields)


def _cell(text: str) -> Cell:
    """Read a number, with all its digits if a double would drop some. Other text stays text."""
    if not (match := _NUMBER.fullmatch(text)):
        return float(text) if _NOT_FINITE.fullmatch(text) else text
    value, digits = float(text), match[1].replace(".", "").strip("0")
    if math.isinf(value) or (digits and not value):
        return text  # beyond a double's range
    is_whole = match[1].isdecimal() and not match[3]
    is_long = len(digits) > _DOUBLE_DIGITS or (is_whole and abs(value) >= 2**53)
    return Decimal(text) if is_long else value
