"""Salted digests, which replace values in a record that must not be shown or guessed."""

import hmac
import json
import re

_FORM = re.compile(r"hmac:(?P<salt>[0-9a-f]{4}):[0-9a-f]{16}")
"""A withheld value. Its middle part identifies the salt."""
OTHER_USES = "external:withheld"
"""The use whose version is a digest of everything that a published record leaves out."""


def withheld(value: object, salt: bytes) -> str:
    """Return a salted digest of a JSON value. A value that is already withheld is unchanged."""
    if is_withheld(value):
        return str(value)
    salt_part = hmac.digest(salt, b"salt", "sha256").hex()[:4]
    value_part = hmac.digest(salt, json.dumps(value, sort_keys=True).encode(), "sha256").hex()[:16]
    return f"hmac:{salt_part}:{value_part}"


def is_withheld(value: object) -> bool:
    return salt_of(value) is not None


def cannot_be_compared(first: object, second: object) -> bool:
    """Tell whether two values were withheld with different salts, or only one was withheld."""
    return None not in (first, second) and salt_of(first) != salt_of(second)


def salt_of(value: object) -> str | None:
    """Return the id of the salt that a value was withheld with, or None if it is not withheld."""
    match = _FORM.fullmatch(value) if isinstance(value, str) else None
    return match["salt"] if match else None
