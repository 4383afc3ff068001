"""Reads the words in which a table says whether a run succeeded."""

import re

_SUCCESS = re.compile(
    r"ok(ay)?|pass(ed)?|success(ful)?|succeeded|done|completed?|finished|good|valid|correct"
    r"|(un)?verified|true|yes|0|[✓✔✅]"
)
_FAILURES = {
    "timeout": r"time(d)?[ _-]?(out|limit)|tle",
    "wrong": r"wrong|incorrect|mismatch|invalid|fail\w*\W+mismatch",
    "skipped": r"skip(ped)?|pending|unsupported|not[ _-](run|supported)",
    "crashed": r"fail(ed|ure)?|err(or)?|dnf|crash(ed)?|killed|abort(ed)?|segfault"
    r"|oom|out[ _-]of[ _-]memory",
}


def failure_in(cell: str) -> str | None:
    """Return the status for a cell that starts with a word of failure, such as `timed out`."""
    found = (s for s, words in _FAILURES.items() if re.match(rf"(?i)({words})(?![a-z])", cell))
    return next(found, None)


def is_success(cell: str) -> bool:
    return bool(_SUCCESS.fullmatch(cell.lower()))
