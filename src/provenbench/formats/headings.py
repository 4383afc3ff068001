"""Reads a name and a unit from the heading of a CSV's column."""

import re
from dataclasses import dataclass

from provenbench.model import units

_UNITS = {"gflops": "GFLOP/s", "tflops": "TFLOP/s", "percent": "%", "%": "%", "fps": "fps"}
_IN_LOWER_CASE = {"gflop": "GFLOP", "gb": "GB", "mb": "MB"}


@dataclass(frozen=True)
class Column:
    """A column's heading, parsed: `Time (ms)` has the name `time` and the unit `ms`."""

    key: str
    name: str
    unit: str | None

    def bare(self, cell: str) -> str:
        """Return a cell's number without the heading's unit, or spaces between its thousands."""
        text = cell.removesuffix(self.unit or "").rstrip().replace("−", "-")
        return re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", text)


def key_of_heading(heading: str) -> str:
    return _joined(heading).lower()


def column_of(heading: str) -> Column:
    key = key_of_heading(heading)
    if bracketed := re.fullmatch(r"(.*?)\s*[(\[](.+)[)\]]", heading):
        unit = _UNITS.get(bracketed[2].lower(), bracketed[2])
        return Column(key, key_of_heading(bracketed[1]), unit)
    if rate := re.fullmatch(r"(?i)(.*?)_?([a-z]+)(_per_|/)(s|sec|second)", _joined(heading)):
        return Column(key, rate[1].lower(), f"{_counted_thing(rate[2], heading)}/s")
    name, _, last = key.rpartition("_")
    if rate := re.fullmatch(r"(?:.*_)?([kKMGT]i?[bB]ps)", _joined(heading)):
        return Column(key, name, rate[1])
    # `min` is a statistic here, and a lone `h` or `s` a size.
    if last in _UNITS or (units.is_time(last) and last not in ("min", "h") and len(key) > 1):
        return Column(key, name, _UNITS.get(last, last))
    return Column(key, key, None)


def _joined(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip())


def _counted_thing(thing: str, heading: str) -> str:
    """Keep a unit's letter case, which tells Mb from MB, unless the heading is all in one case."""
    if thing.lower() == "gflop" or (heading.isupper() and not units.scale_of(thing)):
        thing = thing.lower()
    return _IN_LOWER_CASE.get(thing, thing)
