"""Reads durations that are printed in several parts, such as `1 min 30 s`, `2m5.1s` or `1:30.5`."""

import itertools
import re

from provenbench.model import units
from provenbench.model.numerals import FORTRAN_NUMBER, number

# Out of context these units need not be times, so `model.units` leaves them out.
_SECONDS = {"m": 60, "mn": 60, "d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_PART = re.compile(rf"(?P<number>(?=\d){FORTRAN_NUMBER}|\d+(?:[.,]\d+)?)(?: ?(?P<unit>[^\W\d_]+))?")
_BETWEEN = re.compile(r"[.,:]? {0,2}(?:and |\+ ?)?")
_CLOCK = re.compile(r"(?:\d+ days?, |\d+-)?\d+(?::\d\d)+(?:[.,]\d+)?(?!\d)")
_CONTEXT_CHARACTERS = 80


def seconds_in(unit: str) -> float | None:
    """Return the seconds in a unit of time, or None if `unit` is not a unit of time."""
    name = unit.lower()
    return units.factor(name, "s") or _SECONDS.get(name.removesuffix("s"))


def total_s(text: str, decimal: str | None) -> float | None:
    """Add up a text that is one duration in several parts. Return None for any other text."""
    parts = list(_PART.finditer(text))
    if len(parts) < 2 or parts[0].start() or parts[-1].end() < len(text):
        return None
    sizes = [seconds_in(part["unit"] or "") or 0 for part in parts]
    units_descend = all(larger > smaller for larger, smaller in itertools.pairwise([*sizes, 0]))
    if not units_descend or not all(itertools.starmap(_continues, itertools.pairwise(parts))):
        return None
    return sum(number(p["number"], decimal) * size for p, size in zip(parts, sizes, strict=True))


def is_part_of_duration(output: str, start: int, end: int) -> bool:
    """Tell whether a span omits a part of its duration, other than a zero as in `0m1.5s`."""
    parts = _PART.finditer(output, max(0, start - _CONTEXT_CHARACTERS), end + _CONTEXT_CHARACTERS)
    earlier = ""
    for part, next_part in itertools.pairwise(parts):
        is_joined = _continues(part, next_part)
        if part.start() < end <= next_part.start():
            return is_joined or _is_nonzero(earlier)
        if next_part.start("number") < end and part.end("number") <= start:
            earlier = earlier + part["number"] if is_joined else ""
    return _is_nonzero(earlier)


def is_part_of_clock(output: str, start: int, end: int) -> bool:
    """Tell whether a span omits a field of a time such as `1:30.5`, other than a leading `0:`."""
    return any(
        clock.start() <= start < clock.end()
        and (end < clock.end() or _is_nonzero(output[clock.start() : start]))
        for clock in _CLOCK.finditer(
            output, max(0, start - _CONTEXT_CHARACTERS), end + _CONTEXT_CHARACTERS
        )
    )


def _is_nonzero(text: str) -> bool:
    return bool(re.search("[1-9]", text))


def _continues(previous: re.Match[str], following: re.Match[str]) -> bool:
    """Tell whether `following` is the next part of the same duration as `previous`."""
    between, after = (
        previous.string[previous.end() : following.start()],
        previous.string[following.end() :][:5],
    )
    size, next_size = (seconds_in(part["unit"] or "") for part in (previous, following))
    if not size or not _BETWEEN.fullmatch(between):
        return False
    if not between:
        return True
    if not re.fullmatch(r"\d+([.,]0+)?", previous["number"]) or after.startswith(("/", " per ")):
        return False  # two values, as in `1.5 s, 3 ms` and `2 s, 3 ms per call`
    if next_size:
        return next_size < size
    return (
        size >= 60
        and between == " "
        and bool(re.fullmatch(r"\d\d?([.,]\d+)?", following["number"]))
    )
