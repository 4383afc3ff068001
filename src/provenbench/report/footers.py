"""What a set of figures is a claim about."""

from collections.abc import Iterable

from provenbench.analysis.rows import Row


def claims(rows: Iterable[Row]) -> list[str]:
    """A line for each target and device: `gpu: NVIDIA H100, driver 580.159, 2026-12-25`."""
    days: dict[tuple[str, str, str], set[str]] = {}
    for row in rows:
        if row["date"]:
            days.setdefault((row["target"], row["device"], row["driver"]), set()).add(
                row["date"][:10]
            )
    return [
        f"{target}: {device}, driver {driver}, {' to '.join(dict.fromkeys((min(on), max(on))))}"
        for (target, device, driver), on in days.items()
    ]


def is_weak(row: Row) -> bool:
    """Under six processes, no interval for a median reaches 95%."""
    return row["median"] is not None and row["processes"] < 6


WEAK = "Fewer than 6 processes: those intervals are weak."
