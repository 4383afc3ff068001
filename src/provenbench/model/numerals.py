"""Parses the numbers that programs print, and formats numbers for people to read."""

import math
import re
from collections.abc import Collection

THOUSANDS_MARKS = "'\u2019\u02bc\xa0\u2009\u202f\u066c"
"""What locales put between groups of digits, besides a point, a comma or a space."""
STARS = r"(?<!\*)\*{3,}(?!\*)"
"""What Fortran prints in place of a number that is too wide for its field."""
BARE_EXPONENT = r"[-+][1-9]\d\d(?![-+.,:/]?\d)"
"""Fortran drops the letter of a three-digit exponent: `0.15-102` is 0.15e-102."""
_MANTISSA = r"(?:\d{1,3}\.\d*|\.\d+|0,\d+|\d,\d{3,})"
_LETTERED_EXPONENT = r"[dDqQ][-+]?\d+(?![\da-fA-F])"
FORTRAN_NUMBER = rf"(?<![\d.])[-+]?{_MANTISSA}(?:{_LETTERED_EXPONENT}|(?<=\d){BARE_EXPONENT})"
"""A number whose exponent has the letter D or Q, or no letter."""
_RANGE_DECIMALS = 3
"""With up to this many decimals, `0.25-100` is as likely to be a range as to have an exponent."""


def exponent_precisions(text: str) -> set[int]:
    """Return how many decimals each number like `0.15E-03` or `0.15D-03` in a text has."""
    return set(map(len, re.findall(r"[.,](\d+)[ED][-+]\d\d", text)))


def in_e_notation(text: str, precisions: Collection[int] = ()) -> str:
    """Spell a Fortran number's exponent with `e`. Other text, and a possible range, is unchanged.

    `precisions` are the `exponent_precisions` of the surrounding text.
    """
    if not re.fullmatch(FORTRAN_NUMBER, text):
        return text
    if not (bare := re.fullmatch(r"(.*[.,](\d+))([-+])(\d+)", text)):
        return re.sub("[dDqQ]", "e", text)
    mantissa, decimals, sign, exponent = bare.groups()
    is_exponent = sign == "+" or len(decimals) > _RANGE_DECIMALS or len(decimals) in precisions
    return f"{mantissa}e{sign}{exponent}" if is_exponent else text


def number(text: str, decimal: str | None = None, precisions: Collection[int] = ()) -> float:
    """Read a number with a decimal point or comma. Raise ValueError if it is bad or ambiguous."""
    readings, plain = {}, in_e_notation(text, precisions)
    for name, mark, grouping in (("point", ".", ","), ("comma", ",", ".")):
        whole = rf"(\d*|[1-9]\d{{0,2}}(\{grouping}\d{{3}})+)"
        if re.fullmatch(rf"[-+]?(?=[.,]?\d){whole}(\{mark}\d*)?([eE][-+]?\d+)?", plain, re.ASCII):
            readings[name] = float(plain.replace(grouping, "").replace(mark, "."))
    if decimal is None and "," in text and len(readings) == 2:
        raise ValueError(
            f"`{text}` may have a decimal comma or a thousands comma; set `decimal` to "
            "`comma` or `point`"
        )
    for name in [decimal] if decimal else readings:
        if name in readings and math.isfinite(readings[name]):
            return readings[name]
    if re.fullmatch(FORTRAN_NUMBER, plain):
        raise ValueError(
            f"`{text}` may be a range, or Fortran's form of a three-digit exponent; print the "
            "exponent's letter, as the format `ES12.4E3` does"
        )
    raise ValueError(not_a_number(text))


def not_a_number(text: str) -> str:
    """Return the error message for text that is not a number, explaining Fortran's `***`."""
    why = "; Fortran prints stars for a number that is too wide for its format"
    return f"`{text[:40]}` is not a finite number{why if re.search(STARS, text) else ''}"


def rounded(value: float | None, digits: int = 3) -> str:
    """Format with at least `digits` significant digits, and no exponent in the usual range."""
    if value is None:
        return ""
    if value == 0 or not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def interval_text(low: float | None, high: float | None, digits: int = 3) -> str:
    """Format a 95% interval for a sentence, or say that there is none."""
    if low is None:
        return "no interval"
    return f"95% interval {rounded(low, digits)}–{rounded(high, digits)}"


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"
