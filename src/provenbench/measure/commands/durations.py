"""Durations that are printed in several parts, such as `1 min 30 s`, `2m5.1s` and `1:30.5`."""

import itertools
import re

from provenbench.model import units
from provenbench.model.numerals import FORTRAN_NUMBER, number

# Alone, these are not surely times, so `model.units` leaves them out.
_SECONDS = {"m": 60, "mn": 60, "d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_PART = re.compile(rf"(?P<number>(?=\d){FORTRAN_NUMBER}|\d+(?:[.,]\d+)?)(?: ?(?P<unit>[^\W\d_]+))?")
_BETWEEN = re.compile(r"[.,:]? {0,2}(?:and |\+ ?)?")
_CLOCK = re.compile(r"(?:\d+ days?, |\d+-)?\d+(?::\d\d)+(?:[.,]\d+)?(?!\d)")
_REACH = 80


def seconds_in(unit: str) -> float | None:
    """Return the length of a unit that follows a time's number, or None if it is no time."""
    name = unit.lower()
    return units.factor(name, "s") or _SECONDS.get(name.removesuffix("s"))


def total_s(text: str, decimal: str | None) -> float | None:
    """Add up a text that is one duration in several parts. Return None for any other text."""
    parts = list(_PART.finditer(text))
    if len(parts) < 2 or parts[0].start() or parts[-1].end() < len(text):
        return None
    sizes = [seconds_in(part["unit"] or "") or 0 for part in parts]
    falls = all(one > other for one, other in itertools.pairwise([*sizes, 0]))
    if not falls or not all(itertools.starmap(_continues, itertools.pairwise(parts))):
        return None
    return sum(number(p["number"], decimal) * size for p, size in zip(parts, sizes, strict=True))


def is_part_of_duration(output: str, start: int, end: int) -> bool:
    """Tell whether a span leaves out some of its duration. `0m` before `1.5s` may be left out."""
    parts = _PART.finditer(output, max(0, start - _REACH), end + _REACH)
    earlier = ""
    for one, other in itertools.pairwise(parts):
        is_joined = _continues(one, other)
        if one.start() < end <= other.start():
            return is_joined or _counts(earlier)
        if other.start("number") < end and one.end("number") <= start:
            earlier = earlier + one["number"] if is_joined else ""
    return _counts(earlier)


def is_part_of_clock(output: str, start: int, end: int) -> bool:
    """Tell whether a span is one field of a time such as `1:30.5`. `0:` may be left out."""
    return any(
        clock.start() <= start < clock.end()
        and (end < clock.end() or _counts(output[clock.start() : start]))
        for clock in _CLOCK.finditer(output, max(0, start - _REACH), end + _REACH)
    )


def _counts(text: str) -> bool:
    return bool(re.search("[1-9]", text))


def _continues(one: re.Match[str], other: re.Match[str]) -> bool:
    """Tell whether `other` is the next part of the duration that `one` is part of."""
    between, after = one.string[one.end() : other.start()], one.string[other.end() :][:5]
    size, next_size = (seconds_in(part["unit"] or "") for part in (one, other))
    if not size or not _BETWEEN.fullmatch(between):
        return False
    if not between:
        return True
    if not re.fullmatch(r"\d+([.,]0+)?", one["number"]) or after.startswith(("/", " per ")):
        return False  # two figures, as in `1.5 s, 3 ms` and `2 s, 3 ms per call`
    if next_size:
        return next_size < size
    return size >= 60 and between == " " and bool(re.fullmatch(r"\d\d?([.,]\d+)?", other["number"]))
