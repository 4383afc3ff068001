"""Removes terminal escape sequences (ECMA-48) from a program's output."""

import re

_MOVE = r"(?:\x1b\[|\x9b)[0-9;]*[A-H`adefu]|\x1b[8DEM]|\x08"
_ESCAPE = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours, erasing and the cursor
    r"|(?:\x1b[]PX^_k]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x90-\x9f]*(?:\x07|\x1b\\|\x9c)"  # links
    r"|\x1b[ -/]*[0-~]"  # character sets and modes
    r"|[\x07\x08\x0e\x0f]"  # the bell, backspace, and the shifts that `tput sgr0` may print
)
_ESCAPES = re.compile(f"(?:(?>{_ESCAPE}))++")


def without_escapes(text: str) -> str:
    """Return the text alone. Two numbers that the cursor moved between are kept apart."""

    def replacement(run: re.Match[str]) -> str:
        sides = text[run.start() - 1 : run.start()] + text[run.end() : run.end() + 1]
        return "\n" if re.fullmatch(r"[\d.]{2}", sides) and re.search(_MOVE, run[0]) else ""

    return _ESCAPES.sub(replacement, text)
