"""Reads dates as other tools and people write them."""

import datetime
import re

import dateutil.parser

# Only names that have one meaning in practice: CST, IST and BST have several.
_HOURS_EAST = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4, "WET": 0}
_HOURS_EAST |= {"WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
# dateutil reads `UTC+2` as POSIX does, as two hours west. Without the name it is two hours east.
_NAME_BEFORE_OFFSET = re.compile(
    r"(:\d\d(?:[.,]\d+)?\s*(?:[ap]m\s*)?|\d\s*(?:[ap]m|h|h\d\dm?)\s+)(?![ap]m)[a-z]{2,5}\s*(?=[-+]\d)",
    re.I,
)


class _UnknownZone(Exception):
    """A time zone's name that does not settle its offset."""


def iso_date(text: str) -> str:
    """Rewrite a date in ISO 8601, and refuse an ambiguous date. A time with no zone is UTC."""
    # Two parses with different defaults and day orders agree only if the text settles the date.
    bases = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3, 1)
    year_first = bool(re.match(r"\s*\d{4}", text))
    plain = _NAME_BEFORE_OFFSET.sub(r"\1", text.replace("−", "-"))
    try:
        first, second = (
            dateutil.parser.parse(
                plain, default=base, dayfirst=bool(index) and not year_first, tzinfos=_zone
            )
            for index, base in enumerate(bases)
        )
        in_utc = first.astimezone(datetime.UTC) if first.tzinfo else first
    except _UnknownZone as name:
        raise ValueError(
            f"the time zone `{name}` is unknown or has several meanings; write its offset, as "
            "2026-06-30 14:05+02:00"
        ) from None
    except (ValueError, OverflowError):
        raise ValueError(f"`{text[:40]}` is not a date; write it as 2026-06-30") from None
    if first.date() != second.date() or not re.search(r"\d{4}", text):
        raise ValueError(f"the date `{text[:40]}` can be read in two ways; write it as 2026-06-30")
    return first.date().isoformat() if first.hour != second.hour else f"{in_utc:%Y-%m-%dT%H:%M:%SZ}"


def _zone(name: str | None, seconds_east: int | None) -> datetime.tzinfo | None:
    if seconds_east is not None:
        return datetime.timezone(datetime.timedelta(seconds=seconds_east))
    if name is None:
        return None
    if name not in _HOURS_EAST:
        raise _UnknownZone(name)
    return datetime.timezone(datetime.timedelta(hours=_HOURS_EAST[name]))
