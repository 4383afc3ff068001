"""A comparison as Markdown for a pull request: the verdict and regressions, then the rest."""

import collections
import math
import re
from collections.abc import Iterator, Sequence

from provenbench.analysis.compare.comparison import Comparison, objection
from provenbench.analysis.diagnoses.finding import listed
from provenbench.model.numerals import counted
from provenbench.records.record import FAILURES, WITH_FIGURES
from provenbench.report.text import comparisons
from provenbench.report.text.exports import markdown_text
from provenbench.study.cases import with_short_hashes

MOST_BYTES = 64_000
"""GitHub refuses a comment of more than 65,536 characters."""
_MOST_CELL, _MOST_SENTENCE, _MOST_SENTENCES = 200, 500, 12
_MOST_FOLDED_ROWS = 150
_COUNT_BYTES, _LEAST_ROW_BYTES = 50, 30
_CODE = re.compile(r"\\`(.+?)\\`|((?<!\w)[@#]\w+|\w+://\S+|\bwww\.\S+|(?<![\w:]):\w+:(?!:))")
_RESERVED_SHARE = 0.05
"""The share of the room that each later section is sure to get."""
_ALL_ROWS = "`--format json` and `--report FILE.html` have every row"

_REGRESSIONS, _FAILURES = "Regressions", "Failed, or not judged"
_FOLDED = ("better", "inconclusive", "added in B", "not compared", "same")


def comparison_markdown(
    table: Sequence[Comparison], names: tuple[str, str], threshold: float, room: int = MOST_BYTES
) -> str:
    """Write the text in at most `room` bytes. Rows that do not fit are counted."""
    sections: dict[str, list[Comparison]] = {n: [] for n in (_REGRESSIONS, _FAILURES, *_FOLDED)}
    for item in sorted(table, key=_importance):
        sections[_section_of(item)].append(item)
    sides = f"{_text(names[1])} (B) against {_text(names[0])} (A)"
    lead = comparisons.what_differs(table), comparisons.answer_sentence(table, names, threshold)
    head = f"### {_verdict(sections)}: {sides}\n\n"
    head += "".join(f"{_text(sentence)}\n\n" for sentence in lead if sentence)
    sentences = list(comparisons.sentences(table))[:_MOST_SENTENCES]
    bullets = "".join(f"- {_text(sentence)}\n" for sentence in sentences)
    foot = _folded("Means, and what else differs", _within(bullets, room // 8))
    filled = [(name, items) for name, items in sections.items() if items]
    parts, left = [], room - _size(head + foot)
    for later, (name, items) in zip(range(len(filled) - 1, -1, -1), filled, strict=True):
        share = left - int(later * _RESERVED_SHARE * room)
        parts.append(_section(name, items, table, share))
        left -= _size(parts[-1])
    return head + "".join(parts) + foot


def _section_of(item: Comparison) -> str:
    verdict = item.outcome.verdict
    if verdict == "worse" or item.suspected:
        return _REGRESSIONS
    if objection(item):
        return _FAILURES
    if verdict != "incomparable":
        return verdict
    is_added = not item.a and item.b and item.b.row.status in WITH_FIGURES
    return "added in B" if is_added else "not compared"


def _importance(item: Comparison) -> tuple[bool, float]:
    """Put the largest changes first, and a failure ahead of the cases that are merely missing."""
    has_failed = bool(item.b and item.b.row.status in FAILURES)
    ratios = [
        abs(math.log(ratio)) for ratio in (item.outcome.ratio, item.outcome.of_means) if ratio
    ]
    return not has_failed, -max(ratios, default=math.inf)


def _verdict(sections: dict[str, list[Comparison]]) -> str:
    counts = collections.Counter(
        "suspected regression" if item.suspected else "regression"
        for item in sections[_REGRESSIONS]
    )
    counts["failure"] = len(sections[_FAILURES])
    kinds = [kind for kind in ("regression", "suspected regression", "failure") if counts[kind]]
    if kinds:
        return listed([counted(counts[kind], kind) for kind in kinds])
    if undecided := len(sections["inconclusive"]):
        return f"No regression found, {undecided:,} inconclusive"
    return "No regression" if sections["better"] or sections["same"] else "Nothing was compared"


def _section(name: str, items: Sequence[Comparison], table: Sequence[Comparison], room: int) -> str:
    def framed(rows: str, shown: int) -> str:
        if more := len(items) - shown:
            rows += f"\n{more:,} {'more ' if shown else ''}not shown; {_ALL_ROWS}.\n"
        if name in _FOLDED:
            return _folded(f"{len(items):,} {name}", rows)
        return f"**{name}**\n\n{rows}\n"

    most_rows = _MOST_FOLDED_ROWS if name in _FOLDED else max(0, room) // _LEAST_ROW_BYTES
    header, *lines = comparisons.filled_columns(items[: most_rows or 1], among=table)
    cells = ([_text(cell, _MOST_CELL) for cell in line] for line in lines)
    aligned = ["--:" if name in comparisons.NUMERIC else "---" for name in header]
    whole = "".join(f"| {' | '.join(line)} |\n" for line in (header, aligned, *cells))
    rows = _within(whole, room - _size(framed("", 1)) - _COUNT_BYTES)
    shown = max(0, rows.count("\n") - 2)
    return framed(rows if shown else "", shown)


def _folded(summary: str, content: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{content}\n</details>\n\n"


def _within(text: str, room: int) -> str:
    """Keep the whole lines that fit in so many bytes."""

    def fitting(room: int) -> Iterator[str]:
        for line in text.splitlines(keepends=True):
            if (room := room - _size(line)) < 0:
                return
            yield line

    return "".join(fitting(room))


def _text(text: str, most: int = _MOST_SENTENCE) -> str:
    """Escape a text. What it quotes, and what GitHub would make a link or an emoji, is code."""
    escaped = markdown_text(_clipped(with_short_hashes(text), most))
    return _CODE.sub(lambda match: f"<code>{match[1] or match[2]}</code>", escaped)


def _clipped(text: str, most: int) -> str:
    """Cut out a long text's middle, since the end of a name tells most."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 + 1 :]}"


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
