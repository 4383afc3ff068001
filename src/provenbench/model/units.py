"""Converts between units of time, energy, size, work and their rates."""

import functools
import re

_SECONDS = {
    **dict.fromkeys(("ps", "picosecond"), 1e-12),
    **dict.fromkeys(("ns", "nsec", "nanosecond"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}
_JOULES = {**dict.fromkeys(("uJ", "µJ", "μJ"), 1e-6), "mJ": 1e-3, "J": 1.0, "kJ": 1e3, "Wh": 3600.0}
_AMOUNT = re.compile(r"([kKMGTP]i?)?(B|bytes?|bit|b|(?i:flop|op))((?i:s?/s|s?/sec|ps|s))?")
_RATE = re.compile(r"(/|\bper )\s*(s|sec|second|min|minute|h|hour)$|^(fps|iops|[kmg]?hz)$", re.I)


@functools.lru_cache(1024)
def scale_of(unit: str) -> tuple[str, float] | None:
    """Return a unit's dimension and its size in the base unit, or None if the unit is unknown."""
    for name in (unit.lower(), unit.lower().removesuffix("s")):
        if name in _SECONDS:
            return "time", _SECONDS[name]
    if unit in _JOULES:
        return "energy", _JOULES[unit]
    if not (match := _AMOUNT.fullmatch(unit)):
        return None
    prefix, thing, rate = match.groups("")
    size = (1024 if prefix[1:] else 1000) ** (" KMGTP".index(prefix[:1].upper() or " "))
    kind = {"B": "byte", "b": "bit", "bytes": "byte"}.get(thing, thing.lower())
    if rate.lower() == "s" and kind != "flop":  # a plural, unlike FLOPS
        rate = ""
    return f"{kind}/s" if rate else kind, float(size)


def factor(source: str, wanted: str) -> float | None:
    """Return the conversion factor from `source` to `wanted`, or None if there is none."""
    if source == wanted:
        return 1.0
    old, new = scale_of(source), scale_of(wanted)
    return float(f"{old[1] / new[1]:.15g}") if old and new and old[0] == new[0] else None


def is_time(unit: str) -> bool:
    return factor(unit, "s") is not None


def usually_better(unit: str) -> str | None:
    """Return `lower` for a time, `higher` for a rate, and None for anything else."""
    if is_time(unit):
        return "lower"
    scale = scale_of(unit)
    return "higher" if _RATE.search(scale[0] if scale else unit) else None
