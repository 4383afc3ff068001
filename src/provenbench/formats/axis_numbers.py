"""Reads the numbers in a CSV's axis column: `20.000`, `0,5` and `1E+06`."""

import re
from collections.abc import Collection

from provenbench.model.numerals import THOUSANDS_MARKS

_GROUPED = re.compile(
    rf"[-+]?[1-9]\d{{0,2}}(?P<mark>[., {THOUSANDS_MARKS}])\d{{3}}((?P=mark)\d{{3}})*"
)
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?")
# The sign tells an exponent from a commit's hash, such as `1234e56`.
_SCIENTIFIC = re.compile(r"[-+]?\d([.,]\d+)?[eE][-+]\d\d?")


class MayBeLists(Exception):
    """A column's cells, such as `128,256`, may be numbers or lists. The argument is such a cell."""


def plain_spellings(cells: Collection[str], decimal: str | None) -> dict[str, str]:
    """Map an axis's cells to their spelling as Python prints a number.

    `decimal` is the file's decimal mark, or None if that is in doubt.
    """
    scientific = {cell: _written_out(cell) for cell in cells if _SCIENTIFIC.fullmatch(cell)}
    others = sorted(cell for cell in cells if re.search(r"\d", cell) and cell not in scientific)
    return scientific | _without_marks(others, decimal)


def _written_out(scientific: str) -> str:
    value = float(scientific.replace(",", "."))
    return str(value).removesuffix(".0")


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
