"""Fills `{name}` in a command's words. Other braces stay, and `{{name}}` gives `{name}`."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence

DEVICE = ("platform_index", "device_index", "device_name", "pci")
_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w-]*\})\}|\{([^\W\d][\w-]*)\}")


def names_in(text: str) -> list[str]:
    """List the placeholders in a text. `${NAME}` is left out, since it may be for a shell."""
    return [m[2] for m in _PLACEHOLDER.finditer(text) if m[2] and text[: m.start()][-1:] != "$"]


def escaped(text: str) -> str:
    """Double the braces of anything that looks like a placeholder, so that it stays text."""
    return re.sub(r"\{[^\W\d][\w-]*\}", r"{\g<0>}", text)


def fill_words(words: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Fill a command's placeholders. The word `{*name}` expands to the words of that value."""
    whole = {f"{{*{name}}}": str(value) for name, value in values.items()}
    parts = (shlex.split(whole[w]) if w in whole else [fill(w, values)] for w in words)
    return [word for part in parts for word in part]


def fill(text: str, values: Mapping[str, object], quote: Callable[[str], str] = str) -> str:
    """Replace placeholders in one pass, so that a value with braces in it stays text."""
    return _PLACEHOLDER.sub(
        lambda m: m[1] or (quote(str(values[m[2]])) if m[2] in values else m[0]), text
    )
