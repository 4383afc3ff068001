"""Reads a metric from a program's output: the right value, or none and a reason."""

import itertools
import math
import re

from provenbench.model import units
from provenbench.model.numerals import number
from provenbench.model.workload import Wrong
from provenbench.study.commands import MetricRule

_NUMBER_AND_UNIT = re.compile(r"([-+]?[\d.,]*\d\.?(?:[eE][-+]?\d+)?)\s*(\D*)", re.ASCII | re.DOTALL)
# A digit of the same number on either side; then what only a careless pattern would split at.
_BEFORE = re.compile(r"(\d\.?|\d[eE][-+]?)\Z")
_LOOSELY_BEFORE = re.compile(r"(\d[,:_'mh]|\d ?(m|min|h) |(?<![\w.])[-−.])\Z")
_AFTER = re.compile(r"\.?\d|[eE][-+]?\d")
_LOOSELY_AFTER = re.compile(r"[,:_']\d|[ \xa0\u202f]\d{3}(?!\d)|[kKMG]\b")
_THOUSANDS_BEFORE = re.compile(r"(?<![\w.=])\d{1,3}[ \xa0\u202f]\Z")


def quoted(output: str, at: int | None = None) -> str:
    """Quote the line of `output` at an offset, or else its end, for a message."""
    if at is not None:
        start = max(output.rfind("\n", 0, at) + 1, at - 100)
        return f"`{output[start : at + 100].splitlines()[0].strip()}`"
    end = " ".join(output[-2000:].split())
    if len(end) > 300:
        end = f"…{end[-300:]}"
    return f"`{end}`" if end else "nothing"


def read_metric(rule: MetricRule, pattern: str, output: str, *, truncated: bool = False) -> float:
    """Return the value, or raise Wrong. `pattern` is the rule's, with its placeholders filled."""
    match = _the_match(rule, pattern, output, truncated)
    names = match.re.groupindex
    group = names.get("value") or (2 if names.get("unit") == 1 else 1)
    try:
        return _value(rule, match, group)
    except ValueError as error:
        at = match.start(group) if match[group] else match.start()
        raise Wrong(f"{error}, in {quoted(output + ' ', at)}") from None


def _the_match(rule: MetricRule, pattern: str, output: str, truncated: bool) -> re.Match[str]:
    if truncated and rule.take != "last":
        raise Wrong("the output is too long to search from its start; only `take: last` works")
    every = re.finditer(pattern, output, re.MULTILINE)
    matches = list(every if rule.take == "last" else itertools.islice(every, 2))
    if not matches:
        raise Wrong(f"the metric's pattern `{pattern}` does not match; it printed {quoted(output)}")
    if len(matches) > 1 and rule.take is None:
        first, second = (quoted(output + " ", match.start()) for match in matches)
        raise Wrong(
            f"the metric's pattern matches more than once, in {first} and {second}; "
            "narrow it, or add `take: first` or `take: last`"
        )
    return matches[-1 if rule.take == "last" else 0]


def _value(rule: MetricRule, match: re.Match[str], group: int) -> float:
    text = (match[group] or "").strip()
    if not (parts := _NUMBER_AND_UNIT.fullmatch(text)):
        raise ValueError(f"`{text[:40]}` is not a finite number")
    if _is_part_of_more(match, group):
        raise ValueError(f"the pattern takes `{text}`, which is only part of a number")
    value = number(parts[1], rule.decimal)
    unit = (match.groupdict().get("unit") or parts[2]).strip()
    if parts[2] and unit != parts[2].strip():
        raise ValueError(f"`{text[:40]}` is not a finite number")
    if unit:
        if (factor := units.factor(unit, rule.unit)) is None:
            raise ValueError(f"`{unit[:40]}` is no unit that converts to `{rule.unit}`")
        value *= factor
    elif "unit" in match.re.groupindex:
        raise ValueError("the pattern's group `unit` is empty")
    else:
        _require_same_unit(rule.unit, match.string[match.end(group) :][:30])
    if not math.isfinite(value):
        raise ValueError(f"`{text[:40]}` is not a finite number")
    if value <= 0 and units.is_time(rule.unit):
        raise ValueError(f"`{text}` cannot be how long something took")
    return value


def _is_part_of_more(match: re.Match[str], group: int) -> bool:
    start, end = match.span(group)
    before, after = match.string[max(0, start - 8) : start], match.string[end : end + 8]
    if match[group] != match[group].strip():
        return False
    # Where the pattern itself has the comma, it separates fields.
    comma = "," not in match.re.pattern
    grouped = _THOUSANDS_BEFORE.search(before) and re.match(r"\d{3}(?!\d)", match[group])
    return bool(
        _BEFORE.search(before)
        or _AFTER.match(after)
        or (start == match.start() and (grouped or _LOOSELY_BEFORE.search(before)))
        or (end == match.end() and _LOOSELY_AFTER.match(after))
        or (comma and (re.search(r"\d,\Z", before) or re.match(r",\d", after)))
    )


def _require_same_unit(declared: str, following: str) -> None:
    word = re.match(r"[ \t]*[\[(]?([^\W\d]+(?:/[^\W\d]+)?)(?![\w=:])", following)
    known = word and units.scale_of(word[1]) and units.scale_of(declared)
    if word and known and units.factor(word[1], declared) != 1:
        raise ValueError(
            f"the figure is in `{word[1]}`, not `{declared}` (a group named `unit` is converted)"
        )
