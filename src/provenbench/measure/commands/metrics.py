"""Reads a metric from a program's output, and refuses any value that could be misread.

A duration may be printed in several parts, such as `1 min 30 s`, `2m5.1s` or `1:30.5`.
"""

import collections
import itertools
import math
import re
from collections.abc import Iterator

from provenbench.model import numerals, units
from provenbench.model.numerals import FORTRAN_NUMBER, STARS, THOUSANDS_MARKS
from provenbench.model.workload import Wrong
from provenbench.study.commands import MetricRule

_NUMBER_AND_UNIT = re.compile(
    rf"({FORTRAN_NUMBER}|[-+]?[\d.,]*\d\.?(?:[eE][-+]?\d+)?)\s*(\D*)", re.ASCII | re.DOTALL
)
# Text that shows a match to be only part of a number. The loose forms count only at the ends of the
# pattern, since inside the pattern they may be intended separators.
_BEFORE = re.compile(r"(\d\.?|\d\.?[eE][-+]?|[.,]\d*[dDqQ][-+]?)\Z")
_LOOSELY_BEFORE = re.compile(r"(\d[,:_']|(?<![\w.])[-−.])\Z")
_AFTER = re.compile(r"\.?\d|\.?[eE][-+]?\d|\.?[DQ][-+]\d|[ED] \d\d\b")
_LOOSELY_AFTER = re.compile(r"[,:_']\d|[kKMG]\b")
_GROUP = re.compile(r"\d{3}(?!\d)")
_GROUP_BEFORE = re.compile(r"((?<![\w.=])\d{1,3} |\d_)\Z")
_CONTEXT_CHARACTERS = 2000

_NOT_FINITE = r"(?<![\w.])[-+]?(?i:nan|inf|infinity)(?!\w)"
_UNUSUAL = re.compile(f"{FORTRAN_NUMBER}|{STARS}|{_NOT_FINITE}")
_BANNER = re.compile(r"\s*\*+(\s*|[^*]+\*.*)")
# A token of a regular expression: an escape, a character class, or a parenthesis with the prefix
# that tells whether it captures.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\(\?P<\w+>|\(\??|\)", re.DOTALL)

# Out of context these units need not be times, so `model.units` leaves them out.
_SECONDS = {"m": 60, "mn": 60, "d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_PART = re.compile(rf"(?P<number>(?=\d){FORTRAN_NUMBER}|\d+(?:[.,]\d+)?)(?: ?(?P<unit>[^\W\d_]+))?")
_BETWEEN = re.compile(r"[.,:]? {0,2}(?:and |\+ ?)?")
_CLOCK = re.compile(r"(?:\d+ days?, |\d+-)?\d+(?::\d\d)+(?:[.,]\d+)?(?!\d)")
_DURATION_REACH = 80


class NotPrinted(Wrong):
    """A metric's pattern matches nowhere in the output."""


def quoted(output: str, at: int | None = None) -> str:
    """Quote the line of `output` at an offset, or else its end, for a message."""
    if at is not None:
        start = max(output.rfind("\n", 0, at) + 1, at - 100)
        return f"`{output[start : at + 100].splitlines()[0].strip()}`"
    end = " ".join(output[-2000:].split())
    if len(end) > 300:
        end = f"…{end[-300:]}"
    return f"`{end}`" if end else "nothing"


def has_field_comma(pattern: str) -> bool:
    """Tell whether a pattern has a comma between fields, unlike the one in `done, took`."""
    return bool(re.search(r",(?! \w|\d*\})", pattern))


def read_metric(
    rule: MetricRule, pattern: str, output: str, stderr: str = "", *, truncated: bool = False
) -> float:
    """Return the metric's value, or raise Wrong. `pattern` has its placeholders filled in."""
    if truncated and rule.take != "last":
        raise Wrong("the output is too long to search from its start; only `take: last` works")
    for stream in (output, stderr):
        _require_none_passed_over(rule, pattern, stream)
    searches = (re.finditer(pattern, stream, re.MULTILINE) for stream in (output, stderr))
    by_stream = [matches for search in searches if (matches := _chosen(search, rule.take))]
    if not by_stream:
        printed = quoted(f"{output}\n{stderr}")
        raise NotPrinted(f"the metric's pattern `{pattern}` does not match; it printed {printed}")
    all_matches = [match for matches in by_stream for match in matches]
    if len(all_matches) > 1 and rule.take is None:
        raise Wrong(
            f"the metric's pattern matches more than once, in {_line(all_matches[0])} and "
            f"{_line(all_matches[1])}; narrow it, or add `take: first` or `take: last`"
        )
    values = {_value_or_wrong(rule, matches[0]) for matches in by_stream}
    if len(values) > 1:
        raise Wrong(
            f"the metric's pattern matches in standard output, {_line(by_stream[0][0])}, and in "
            f"standard error, {_line(by_stream[1][0])}. Which came {rule.take} is not known, so "
            "narrow it to one of them"
        )
    return values.pop()


def _value_group(pattern: re.Pattern[str]) -> int:
    return pattern.groupindex.get("value") or (2 if pattern.groupindex.get("unit") == 1 else 1)


def _line(match: re.Match[str], group: int = 0) -> str:
    return quoted(match.string + " ", match.start(group) if match[group] else match.start())


def _value_or_wrong(rule: MetricRule, match: re.Match[str]) -> float:
    group = _value_group(match.re)
    text = (match[group] or "").strip()
    try:
        value = _duration(rule, match, group) or _value(rule, match, group)
        if not math.isfinite(value):
            raise ValueError(numerals.not_a_number(text))
        if value <= 0 and units.is_time(rule.unit):
            raise ValueError(f"`{text}` cannot be how long something took")
    except ValueError as error:
        raise Wrong(f"{error}, in {_line(match, group)}") from None
    return value


def _duration(rule: MetricRule, match: re.Match[str], group: int) -> float | None:
    """Add up a duration in several parts. Raise ValueError if the group has only some parts."""
    per_second, taken = units.factor("s", rule.unit), match[group] or ""
    if not per_second or not (text := taken.strip()):
        return None
    start = match.start(group) + taken.index(text)
    output, end = match.string, start + len(text)
    unit = match.groupdict().get("unit")
    sum_s = None if unit else total_s(text, rule.decimal)
    could_be_clock = (seconds_in(unit or rule.unit) or 0) >= 1  # unlike `run 1:25 ms`
    is_cut = re.search(r"(-|\d[.,]?)\Z", output[:start][-2:]) or output[end : end + 1].isalpha()
    if (
        is_part_of_duration(output, start, end)
        or (could_be_clock and is_part_of_clock(output, start, end))
        or (sum_s and is_cut)
    ):
        raise ValueError(f"the pattern takes `{text[:40]}`, which is only part of a duration")
    return sum_s and sum_s * per_second


def _value(rule: MetricRule, match: re.Match[str], group: int) -> float:
    text = (match[group] or "").strip()
    if not (parts := _NUMBER_AND_UNIT.fullmatch(text)):
        raise ValueError(numerals.not_a_number(text))
    if _is_part_of_number(match, group):
        raise ValueError(f"the pattern takes `{text}`, which is only part of a number")
    start = max(0, match.start(group) - _CONTEXT_CHARACTERS)
    context = match.string[start : match.end(group) + _CONTEXT_CHARACTERS]
    value = numerals.number(parts[1], rule.decimal, numerals.exponent_precisions(context))
    unit = (match.groupdict().get("unit") or parts[2]).strip()
    if parts[2] and unit != parts[2].strip():
        raise ValueError(numerals.not_a_number(text))
    if unit:
        if (factor := units.factor(unit, rule.unit)) is None:
            raise ValueError(f"`{unit[:40]}` is no unit that converts to `{rule.unit}`")
        value *= factor
    elif "unit" in match.re.groupindex:
        raise ValueError("the pattern's group `unit` is empty")
    else:
        _require_same_unit(rule.unit, match.string[match.end(group) :][:30])
    return value


def _is_part_of_number(match: re.Match[str], group: int) -> bool:
    text, pattern = match[group].strip(), match.re.pattern
    start = match.start(group) + match[group].index(text)
    end = start + len(text)
    before, after = match.string[max(0, start - 8) : start], match.string[end : end + 8]
    starts_match, ends_match = start == match.start(), end == match.end()
    comma_joins_digits = not has_field_comma(pattern)
    # A space or an underscore separates two numbers only where the pattern spells it out.
    is_open_before = starts_match or re.search(r"\.[*+]\??\(", pattern)
    is_open_after = ends_match or re.search(r"\)\.[*+]", pattern)
    return bool(
        _BEFORE.search(before)
        or _AFTER.match(after)
        or (starts_match and _LOOSELY_BEFORE.search(before))
        or (ends_match and _LOOSELY_AFTER.match(after))
        or (comma_joins_digits and (re.search(r"\d,\Z", before) or re.match(r",\d", after)))
        or re.search(rf"\d[{THOUSANDS_MARKS}]\Z", before)
        or re.match(rf"[{THOUSANDS_MARKS}]\d", after)
        or (is_open_before and _GROUP_BEFORE.search(before) and _GROUP.match(text))
        or (is_open_after and after.startswith((" ", "_")) and _GROUP.match(after, 1))
    )


def _require_same_unit(declared: str, following: str) -> None:
    """Raise ValueError if the number is followed by a different unit than the declared one."""
    word = re.match(r"[ \t]*[\[(]?([^\W\d]+(?:/[^\W\d]+)?)(?![\w=:])", following)
    if not word or not units.scale_of(declared):
        return
    if units.is_time(declared) and (seconds := seconds_in(word[1])):
        differs = seconds != units.factor(declared, "s")
    else:
        differs = bool(units.scale_of(word[1])) and units.factor(word[1], declared) != 1
    if differs:
        raise ValueError(
            f"the figure is in `{word[1]}`, not `{declared}` (a group named `unit` is converted)"
        )


def _require_none_passed_over(rule: MetricRule, pattern: str, stream: str) -> None:
    """Raise Wrong for an unusual value that the pattern misses, where `take` would have chosen it.

    `time ([0-9.]+)` does not match `time NaN`, nor the stars that Fortran prints for a number that
    is too wide. With `take: last`, an earlier line's value would then pass for the last value.
    """
    group = _value_group(re.compile(pattern))
    if not (widened := _widen(pattern, group)):
        return
    matches = (m for m in widened.finditer(stream) if not _is_decoration(m, group))
    for match in _chosen(matches, rule.take)[: 1 if rule.take else 2]:
        text = match[group] or ""
        if _UNUSUAL.fullmatch(text) and not _takes_whole(pattern, match, group):
            why = numerals.not_a_number(text)
            if re.fullmatch(FORTRAN_NUMBER, text):
                why = f"the pattern takes only part of `{text}`, or none; `(\\S+)` takes it whole"
            raise Wrong(f"{why}, in {_line(match, group)}")


def _chosen(matches: Iterator[re.Match[str]], take: str | None) -> list[re.Match[str]]:
    """Return the last match for `take: last`, and otherwise the first two."""
    return list(collections.deque(matches, 1) if take == "last" else itertools.islice(matches, 2))


def _widen(pattern: str, group: int) -> re.Pattern[str] | None:
    """Return the pattern with `group` changed to match an unusual value first."""
    openings = (t for t in _TOKEN.finditer(pattern) if t[0] == "(" or t[0].startswith("(?P<"))
    if not (opening := next(itertools.islice(openings, group - 1, None), None)):
        return None
    # Stars fill their field, so the spaces that padded a number may be missing.
    before = re.sub(r"(\\s| )\+\Z", r"\1*", pattern[: opening.start()])
    widened = f"{before}{opening[0]}{_UNUSUAL.pattern}|{pattern[opening.end() :]}"
    try:
        return re.compile(widened, re.MULTILINE)
    except re.error:  # the group is in a look-behind, which must have a fixed width
        return None


def _takes_whole(pattern: str, widened_match: re.Match[str], group: int) -> bool:
    """Tell whether the original pattern captures all that the widened pattern captured."""
    match = re.compile(pattern, re.MULTILINE).match(widened_match.string, widened_match.start())
    start, end = widened_match.span(group)
    return bool(match and match.start(group) <= start and end <= match.end(group))


def _is_decoration(match: re.Match[str], group: int) -> bool:
    """Tell whether the group's stars are decoration: without a label, or part of a banner."""
    if not (match[group] or "").startswith("*"):
        return False
    output, start = match.string, match.start(group)
    line = output[output.rfind("\n", 0, start) + 1 : start + 1000].partition("\n")[0]
    return match[0].strip() == match[group] or bool(_BANNER.fullmatch(line))


def seconds_in(unit: str) -> float | None:
    """Return the seconds in a unit of time, or None if `unit` is not a unit of time."""
    name = unit.lower()
    return units.factor(name, "s") or _SECONDS.get(name.removesuffix("s"))


def total_s(text: str, decimal: str | None) -> float | None:
    """Add up a text that is one duration in several parts. Return None for any other text."""
    parts = list(_PART.finditer(text))
    if len(parts) < 2 or parts[0].start() or parts[-1].end() < len(text):
        return None
    sizes = [seconds_in(part["unit"] or "") or 0 for part in parts]
    units_descend = all(larger > smaller for larger, smaller in itertools.pairwise([*sizes, 0]))
    if not units_descend or not all(itertools.starmap(_continues, itertools.pairwise(parts))):
        return None
    return sum(
        numerals.number(p["number"], decimal) * size for p, size in zip(parts, sizes, strict=True)
    )


def is_part_of_duration(output: str, start: int, end: int) -> bool:
    """Tell whether a span omits a part of its duration, other than a zero as in `0m1.5s`."""
    parts = _PART.finditer(output, max(0, start - _DURATION_REACH), end + _DURATION_REACH)
    earlier = ""
    for part, next_part in itertools.pairwise(parts):
        is_joined = _continues(part, next_part)
        if part.start() < end <= next_part.start():
            return is_joined or _is_nonzero(earlier)
        if next_part.start("number") < end and part.end("number") <= start:
            earlier = earlier + part["number"] if is_joined else ""
    return _is_nonzero(earlier)


def is_part_of_clock(output: str, start: int, end: int) -> bool:
    """Tell whether a span omits a field of a time such as `1:30.5`, other than a leading `0:`."""
    clocks = _CLOCK.finditer(output, max(0, start - _DURATION_REACH), end + _DURATION_REACH)
    around = (clock for clock in clocks if clock.start() <= start < clock.end())
    return any(end < clock.end() or _is_nonzero(output[clock.start() : start]) for clock in around)


def _is_nonzero(text: str) -> bool:
    return bool(re.search("[1-9]", text))


def _continues(previous: re.Match[str], following: re.Match[str]) -> bool:
    """Tell whether `following` is the next part of the same duration as `previous`."""
    between = previous.string[previous.end() : following.start()]
    after = previous.string[following.end() :][:5]
    size, next_size = (seconds_in(part["unit"] or "") for part in (previous, following))
    if not size or not _BETWEEN.fullmatch(between):
        return False
    if not between:
        return True
    if not re.fullmatch(r"\d+([.,]0+)?", previous["number"]) or after.startswith(("/", " per ")):
        return False  # two values, as in `1.5 s, 3 ms` and `2 s, 3 ms per call`
    if next_size:
        return next_size < size
    is_short = bool(re.fullmatch(r"\d\d?([.,]\d+)?", following["number"]))
    return size >= 60 and between == " " and is_short
