"""Finds a value that a metric's pattern misses because of how the program printed it.

`time ([0-9.]+)` does not match `time NaN`, nor the stars that Fortran prints for a number that is
too wide. With `take: last`, an earlier line's value would then pass for the last one.
"""

import collections
import itertools
import re
from collections.abc import Iterator

from provenbench.model.numerals import FORTRAN_NUMBER, STARS

_NOT_FINITE = r"(?<![\w.])[-+]?(?i:nan|inf|infinity)(?!\w)"
_UNUSUAL = re.compile(f"{FORTRAN_NUMBER}|{STARS}|{_NOT_FINITE}")
_BANNER = re.compile(r"\s*\*+(\s*|[^*]+\*.*)")
# An escape, a class, or a parenthesis together with what makes it a capturing one or not.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\(\?P<\w+>|\(\??|\)", re.DOTALL)


def passed_over(pattern: str, group: int, take: str | None, output: str) -> re.Match[str] | None:
    """Return the match that `take` would choose if `group` took unusual values, if it has one."""
    if not (widened := _widened(pattern, group)):
        return None
    matches = (m for m in widened.finditer(output) if not _is_decoration(m, group))
    for match in chosen(matches, take)[: 1 if take else 2]:
        if _UNUSUAL.fullmatch(match[group] or "") and not _takes_whole(pattern, match, group):
            return match
    return None


def chosen(matches: Iterator[re.Match[str]], take: str | None) -> list[re.Match[str]]:
    """Return the last match for `take: last`, and otherwise the first two."""
    return list(collections.deque(matches, 1) if take == "last" else itertools.islice(matches, 2))


def _widened(pattern: str, group: int) -> re.Pattern[str] | None:
    """Let a group also take an unusual value, in preference to what it takes already."""
    openings = (t for t in _TOKEN.finditer(pattern) if t[0] == "(" or t[0].startswith("(?P<"))
    if not (opening := next(itertools.islice(openings, group - 1, None), None)):
        return None
    # Stars fill their field, so the spaces that padded a number may be missing.
    before = re.sub(r"(\\s| )\+\Z", r"\1*", pattern[: opening.start()])
    try:
        return re.compile(
            f"{before}{opening[0]}{_UNUSUAL.pattern}|{pattern[opening.end() :]}", re.MULTILINE
        )
    except re.error:  # the group is in a look-behind, which must have one width
        return None


def _takes_whole(pattern: str, widened_match: re.Match[str], group: int) -> bool:
    """Tell whether the pattern as written takes all that the widened one took."""
    match = re.compile(pattern, re.MULTILINE).match(widened_match.string, widened_match.start())
    start, end = widened_match.span(group)
    return bool(match and match.start(group) <= start and end <= match.end(group))


def _is_decoration(match: re.Match[str], group: int) -> bool:
    """Tell whether the group has stars that no label precedes or follows, or those of a banner."""
    if not (match[group] or "").startswith("*"):
        return False
    output, start = match.string, match.start(group)
    line = output[output.rfind("\n", 0, start) + 1 : start + 1000].partition("\n")[0]
    return match[0].strip() == match[group] or bool(_BANNER.fullmatch(line))
