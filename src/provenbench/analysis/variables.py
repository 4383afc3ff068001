"""Reads a record's environment variables, most of which it holds only as digests."""

from provenbench.records.record import Record

PREFIX = "variable "
"""Starts the name of each condition that is an environment variable."""
HIDDEN = "(hidden)"
"""Is shown in the place of a digest, or of a value that a bundle withholds."""
PLAIN, UNSALTED = "plain", "sha256"


def variables_of(record: Record) -> dict[str, object]:
    conditions = record.conditions.items()
    return {name.removeprefix(PREFIX): v for name, v in conditions if name.startswith(PREFIX)}


def scheme_of(value: object) -> str | None:
    """Say how a value is stored. Only values of one scheme can be compared, and None's cannot.

    The schemes are `plain`, `sha256` and `hmac:SALT`, from `hmac:SALT:DIGEST`.
    """
    if value is None or value == "withheld":
        return None
    kind, *rest = str(value).split(":")
    if kind == "hmac" and rest:
        return f"hmac:{rest[0]}" if len(rest) == 2 else None
    return UNSALTED if kind == UNSALTED and rest else PLAIN


def is_hidden(value: object) -> bool:
    return scheme_of(value) != PLAIN
