"""`{name}` in a command's words. Other braces stay as they are, and `{{name}}` gives `{name}`."""

import re
from collections.abc import Callable, Mapping

DEVICE = ("platform_index", "device_index", "device_name", "pci")
_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w-]*\})\}|\{([^\W\d][\w-]*)\}")


def names_in(text: str) -> list[str]:
    """List the placeholders in a text. `${NAME}` is left out, since it may be for a shell."""
    return [m[2] for m in _PLACEHOLDER.finditer(text) if m[2] and text[: m.start()][-1:] != "$"]


def fill(text: str, values: Mapping[str, object], quote: Callable[[str], str] = str) -> str:
    """Replace placeholders in one pass, so that a value with braces in it stays text."""
    return _PLACEHOLDER.sub(
        lambda m: m[1] or (quote(str(values[m[2]])) if m[2] in values else m[0]), text
    )
