"""Figures as people read them."""

import math


def rounded(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant digits, with no exponent in the usual range."""
    if value is None:
        return ""
    if value == 0 or not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
