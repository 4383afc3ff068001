"""Reads what a CSV's column holds: a name and a unit, or whether each run succeeded."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from provenbench.model import units

_UNITS = {"gflops": "GFLOP/s", "tflops": "TFLOP/s", "percent": "%", "%": "%", "fps": "fps"}
_IN_LOWER_CASE = {"gflop": "GFLOP", "gb": "GB", "mb": "MB"}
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
"""Returns the failure that a cell states, or None. It raises ValueError for an unclear cell."""


@dataclass(frozen=True)
class Column:
    """A column's heading, parsed: `Time (ms)` has the name `time` and the unit `ms`."""

    key: str
    name: str
    unit: str | None

    def bare(self, cell: str) -> str:
        """Return a cell's number without the heading's unit, or spaces between its thousands."""
        text = cell.removesuffix(self.unit or "").rstrip().replace("−", "-")
        return re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", text)


def key_of_heading(heading: str) -> str:
    return _joined(heading).lower()


def column_of(heading: str) -> Column:
    key = key_of_heading(heading)
    if bracketed := re.fullmatch(r"(.*?)\s*[(\[](.+)[)\]]", heading):
        unit = _UNITS.get(bracketed[2].lower(), bracketed[2])
        return Column(key, key_of_heading(bracketed[1]), unit)
    if rate := re.fullmatch(r"(?i)(.*?)_?([a-z]+)(_per_|/)(s|sec|second)", _joined(heading)):
        # A unit's letter case tells Mb from MB, unless the heading is all in one case.
        thing = rate[2]
        if thing.lower() == "gflop" or (heading.isupper() and not units.scale_of(thing)):
            thing = thing.lower()
        return Column(key, rate[1].lower(), f"{_IN_LOWER_CASE.get(thing, thing)}/s")
    name, _, last = key.rpartition("_")
    if rate := re.fullmatch(r"(?:.*_)?([kKMGT]i?[bB]ps)", _joined(heading)):
        return Column(key, name, rate[1])
    # `min` is a statistic here, and a lone `h` or `s` a size.
    if last in _UNITS or (units.is_time(last) and last not in ("min", "h") and len(key) > 1):
        return Column(key, name, _UNITS.get(last, last))
    return Column(key, key, None)


def _joined(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip())


def reader_for(key: str, cells: Collection[str]) -> Reader | None:
    """Return a reader if a column's heading and filled cells show that it holds outcomes."""
    if key == "status":
        return _word
    if re.fullmatch(r"(exit|return)_?(code|status)", key) or (key == "rc" and "0" in cells):
        return _exit_code
    has_answers = all(map(_is_answer, cells))
    if re.fullmatch(r"(is_)?(ok|pass(ed)?|success(ful)?|succeeded|correct|valid|verified)", key):
        return _yes_or_no if has_answers else None
    if re.fullmatch(r"failed|crashed|timed_out", key):
        failure = failure_in(key)
        return (lambda cell: None if cell.lower() in _NO else failure) if has_answers else None
    # These may also be axes, or hold a numerical error.
    if re.fullmatch(r"(.*_)?(status|state|outcome|verdict)|check|verification|validation", key):
        all_passed = all(re.fullmatch(r"(?i)ok|pass(ed)?|success", cell) for cell in cells)
        return _word if all_passed or any(map(failure_in, cells)) else None
    if re.fullmatch(r"(error|exception|failure)(_(message|msg))?", key):
        is_text = all(cell == "0" or not re.fullmatch(r"[-+\d.,eE%]+|inf", cell) for cell in cells)
        return _message if is_text else None
    return None


def failure_in(cell: str) -> str | None:
    """Return the status for a cell that starts with a word of failure, such as `timed out`."""
    stated = (s for s, words in _FAILURES.items() if re.match(rf"(?i)({words})(?![a-z])", cell))
    return next(stated, None)


def _is_success(cell: str) -> bool:
    return bool(_SUCCESS.fullmatch(cell.lower()))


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
    if not re.fullmatch(r"-?\d+(\.0)?", cell):
        return _word(cell)
    return None if float(cell) == 0 else "crashed"


def _yes_or_no(cell: str) -> str | None:
    return "wrong" if cell.lower() in _NO else failure_in(cell)


def _message(cell: str) -> str | None:
    return None if cell.lower() in (*_NO, "ok", "success") else failure_in(cell) or "crashed"
