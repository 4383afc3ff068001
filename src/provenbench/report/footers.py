"""What a set of figures is a claim about."""

import collections
import re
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


_TUNING = {
    "no": "CLBlast was not tuned for the device: it ran with generic parameters",
    "database": "CLBlast was not tuned here, but its own database has parameters for the device",
    "here": "CLBlast ran with parameters that were tuned for the device",
}


def tuning(rows: Iterable[Row]) -> list[str]:
    found = (
        f"{row['target']}, {row['implementation']}: {_TUNING[match[1]]}."
        for row in rows
        if row.get("implementation") in ("clblast", "clblast-tuned")
        and (match := re.search(r"\btuned=(no|database|here)\b", row["details"] or ""))
    )
    return list(dict.fromkeys(found))
