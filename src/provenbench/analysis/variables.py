"""Reads a record's environment variables, most of which it holds only as digests."""

from provenbench.provenance.variables import salt_id
from provenbench.records.record import Record

PREFIX = "variable "
"""Starts the name of each condition that is an environment variable."""
HIDDEN = "(hidden)"
"""Is shown in the place of a digest."""
PLAIN, UNSALTED = "plain", "sha256"


def variables_of(record: Record) -> dict[str, object]:
    conditions = record.conditions.items()
    return {name.removeprefix(PREFIX): v for name, v in conditions if name.startswith(PREFIX)}


def scheme_of(value: object) -> str:
    """Say how a value is stored, since only values of one scheme can be compared.

    The schemes are `plain`, `sha256`, and `hmac:SALT` for a value `hmac:SALT:DIGEST`.
    """
    if salt := salt_id(value):
        return f"hmac:{salt}"
    return UNSALTED if str(value).rpartition(":")[0] == UNSALTED else PLAIN


def is_hidden(value: object) -> bool:
    return scheme_of(value) != PLAIN
