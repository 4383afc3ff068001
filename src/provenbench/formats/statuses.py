"""Reads the words in which a table says whether a run succeeded."""

import re
from collections.abc import Callable, Collection

_SUCCESS = re.compile(
    r"ok(ay)?|pass(ed)?|success(ful)?|succeeded|done|completed?|finished|good|valid|correct"
    r"|(un)?verified|true|yes|0|[✓✔✅]"
)
_FAILURES = {
    "timeout": r"time(d)?[ _-]?(out|limit)|tle",
    "wrong": r"wrong|incorrect|mismatch|invalid|fail\w*\W+mismatch",
    "skipped": r"skip(ped)?|pending|unsupported|not[ _-](run|supported)",
    "crashed": r"fail(ed|ure)?|err(or)?(?![ -]free)|dnf|crash(ed)?|killed|abort(ed)?|segfault"
    r"|oom|out[ _-]of[ _-]memory",
}
_NO = ("false", "no", "n", "0", "✗", "✘", "❌")

Reader = Callable[[str], str | None]
"""Gives the status of the failure that a cell states, or None. Raises ValueError if in doubt."""


def reader_for(key: str, cells: Collection[str]) -> Reader | None:
    """Return a column's reader, if its heading and its filled cells make it one of outcomes."""
    if key == "status":
        return _word
    if re.fullmatch(r"(exit|return)_?(code|status)", key) or (key == "rc" and "0" in cells):
        return _exit_code
    if re.fullmatch(r"(is_)?(ok|pass(ed)?|success(ful)?|succeeded|correct|valid|verified)", key):
        return _yes_or_no if all(map(_is_answer, cells)) else None
    if re.fullmatch(r"failed|crashed|timed_out", key):
        return (lambda cell: _flag(key, cell)) if all(map(_is_answer, cells)) else None
    # These may also be axes, or hold a numerical error.
    if re.fullmatch(r"(.*_)?(status|state|outcome|verdict)|check|verification|validation", key):
        return _word if any(map(failure_in, cells)) or _all_passed(cells) else None
    if re.fullmatch(r"(error|exception|failure)(_(message|msg))?", key):
        is_text = all(cell == "0" or not re.fullmatch(r"[-+\d.,eE%]+|inf", cell) for cell in cells)
        return _message if is_text else None
    return None


def failure_in(cell: str) -> str | None:
    """Return the status for a cell that starts with a word of failure, such as `timed out`."""
    found = (s for s, words in _FAILURES.items() if re.match(rf"(?i)({words})(?![a-z])", cell))
    return next(found, None)


def _is_success(cell: str) -> bool:
    return bool(_SUCCESS.fullmatch(cell.lower()))


def _all_passed(cells: Collection[str]) -> bool:
    return all(re.fullmatch(r"(?i)ok|pass(ed)?|success", cell) for cell in cells)


def _is_answer(cell: str) -> bool:
    return cell.lower() in (*_NO, "1", "y") or _is_success(cell) or bool(failure_in(cell))


def _word(cell: str) -> str | None:
    if (status := failure_in(cell)) or _is_success(cell):
        return status
    raise ValueError(
        f"the status `{cell[:40]}` is not known; write `ok`, `wrong`, `crashed`, `timeout` or "
        "`skipped`"
    )


def _exit_code(cell: str) -> str | None:
    return (None if float(cell) == 0 else "crashed") if _is_whole(cell) else _word(cell)


def _is_whole(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.0)?", cell))


def _yes_or_no(cell: str) -> str | None:
    return "wrong" if cell.lower() in _NO else failure_in(cell)


def _flag(key: str, cell: str) -> str | None:
    return None if cell.lower() in _NO else failure_in(key)


def _message(cell: str) -> str | None:
    return None if cell.lower() in (*_NO, "ok", "success") else failure_in(cell) or "crashed"
