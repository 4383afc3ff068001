"""What stands in a record for a value that must not be shown or guessed."""

import hmac
import json
import re

_FORM = re.compile(r"hmac:(?P<salt>[0-9a-f]{4}):[0-9a-f]{16}")
"""The shell's variables have this form in every record. Its middle tells one salt from another."""
OTHER_USES = "external:withheld"
"""The use that stands for all that a published record leaves out of its conditions and uses."""


def withheld(value: object, salt: bytes) -> str:
    """Return a salted digest of a JSON value, or the value if it is one already."""
    if is_withheld(value):
        return str(value)
    of_salt = hmac.digest(salt, b"salt", "sha256").hex()[:4]
    of_value = hmac.digest(salt, json.dumps(value, sort_keys=True).encode(), "sha256").hex()[:16]
    return f"hmac:{of_salt}:{of_value}"


def is_withheld(value: object) -> bool:
    return salt_of(value) is not None


def cannot_be_compared(one: object, other: object) -> bool:
    """Tell whether two values may be equal though they read differently."""
    return None not in (one, other) and salt_of(one) != salt_of(other)


def salt_of(value: object) -> str | None:
    """Return the mark of the salt that a value was withheld with, or None for any other value."""
    match = _FORM.fullmatch(value) if isinstance(value, str) else None
    return match["salt"] if match else None
