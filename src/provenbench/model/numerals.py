"""Numbers as programs print them, and as people type and read them."""

import math
import re


def number(text: str, decimal: str | None = None) -> float:
    """With a decimal point or comma, and perhaps grouped. Raises ValueError where it is unclear."""
    readings = {}
    for name, mark, grouping in (("point", ".", ","), ("comma", ",", ".")):
        whole = rf"(\d*|[1-9]\d{{0,2}}(\{grouping}\d{{3}})+)"
        if re.fullmatch(rf"[-+]?(?=[.,]?\d){whole}(\{mark}\d*)?([eE][-+]?\d+)?", text, re.ASCII):
            readings[name] = float(text.replace(grouping, "").replace(mark, "."))
    if decimal is None and "," in text and len(readings) == 2:
        raise ValueError(
            f"`{text}` may have a decimal comma or a thousands comma; set `decimal` to "
            "`comma` or `point`"
        )
    for name in [decimal] if decimal else readings:
        if name in readings and math.isfinite(readings[name]):
            return readings[name]
    raise ValueError(f"`{text[:40]}` is not a finite number")


def rounded(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant digits, with no exponent in the usual range."""
    if value is None:
        return ""
    if value == 0 or not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
