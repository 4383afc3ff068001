"""What a set of figures is a claim about."""

import collections
from collections.abc import Iterable

from provenbench.analysis.rows import Row


def claims(rows: Iterable[Row]) -> list[str]:
    """A line for each target and device: `gpu: NVIDIA H100, driver 580.159, 2026-12-25`."""
    dates = collections.defaultdict(list)
    for row in rows:
        if row["id"]:
            mark = f" ({row['evidence']})" * (row["evidence"] != "current")
            dates[row["target"] + mark, row["device"], row["driver"]].append(row["date"])
    return [
        f"{target}: {device or 'device not stated'}, driver {driver or 'not stated'}, {days(on)}"
        for (target, device, driver), on in dates.items()
    ]


def days(dates: Iterable[str | None]) -> str:
    """`2026-06-03`, or `2026-06-03 to 2026-06-05`."""
    known = sorted(date[:10] for date in dates if date)
    return " to ".join(dict.fromkeys((known[0], known[-1]))) if known else "no date"


def is_weak(row: Row) -> bool:
    """Under six processes, no interval for a median reaches 95%."""
    return bool(row["processes"] == 1 or (row["ci_low"] is not None and row["processes"] < 6))


WEAK = "Fewer than 6 processes: those intervals are weak."
