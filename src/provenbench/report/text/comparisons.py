"""A comparison's table and sentences, which the terminal, the page and Markdown share."""

import collections
import math
import re
from collections.abc import Iterator, Sequence

from provenbench.analysis.compare.apart import NOT_TOGETHER, how_to_pair
from provenbench.analysis.compare.comparison import SUSPECTED, Comparison, objection
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.points import Point, grouped
from provenbench.model.numerals import counted, interval_text, rounded
from provenbench.report.text.context import days, described
from provenbench.report.text.terminal import console, print_table, printable
from provenbench.report.text.wording import span, times, wording_for
from provenbench.study.cases import spaced, with_short_hashes

NUMERIC = ["A", "B", "B/A", "interval", "pairs"]
_HEADERS = ["workload", "case", "metric", "target", *NUMERIC, "verdict", "note"]
_MOST_LEADING, _MOST_LEADING_OTHERS = 6, 3
_LONG_TABLE = 20
"""Under a table of more rows, a sentence repeats the largest regressions."""
_PUZZLING_FACTOR = 1.1
"""A paired ratio is explained where it is this far from the ratio of the two results beside it."""


def print_comparison(
    table: Sequence[Comparison], names: tuple[str, str], threshold: float, *, brief: bool = False
) -> None:
    """`brief` lists each note once, under the table, and gives no advice on `compare`'s options."""
    out, headers = console(), _HEADERS[:-1] if brief else _HEADERS
    for sentence in filter(None, (what_differs(table), answer_sentence(table, names, threshold))):
        out.print(printable(with_short_hashes(sentence)), soft_wrap=True)
    out.print()
    out.print(printable(f"A is {names[0]}, B is {names[1]}; the verdicts are on B."))
    if table:
        print_table(headers, (line[: len(headers)] for line in _lines(table, table)), NUMERIC)
    out.print()
    notes = _notes_without_advice(table) if brief else ()
    for sentence in (*notes, *sentences(table)):
        out.print(printable(sentence), soft_wrap=True)


def _notes_without_advice(table: Sequence[Comparison]) -> Iterator[str]:
    cases = collections.defaultdict(list)
    for item in table:
        reason = None if item.outcome.verdict == "inconclusive" else item.reason
        for note in filter(None, [reason and reason.partition("; `--")[0], *item.notes]):
            cases[note].append(case_of(item))
    yield from (f"{listed(names)}: {note}." for note, names in cases.items())


def filled_columns(
    table: Sequence[Comparison], among: Sequence[Comparison] = ()
) -> list[tuple[str, ...]]:
    """Return the header and the rows of cells, without the columns that are empty.

    `among` is the whole comparison, if `table` is a part of one.
    """
    columns = zip(_HEADERS, *_lines(table, among or table), strict=True)
    return list(zip(*(column for column in columns if any(column[1:])), strict=True))


def what_differs(table: Sequence[Comparison]) -> str:
    """Say in one line what sets B apart from A. It is empty if nothing is known to."""
    leading, _ = _differences(table)
    return f"Differs: {'; '.join(leading)}" if leading else ""


def _differences(table: Sequence[Comparison]) -> tuple[list[str], list[str]]:
    """Return the differences that lead a comparison, and the others.

    The device, driver, compilers and libraries lead, and any others only if those are the same.
    """
    of_stack = list(dict.fromkeys(change for item in table for change in item.stack_changes))
    of_device, others = [], []
    for item in table:
        differs, changes = item.differs, " ".join(item.stack_changes)
        names: list[str] = [name for name in ("device", "driver") if name in differs]
        if "driver" in names and _is_told(differs["driver"], changes):
            names.remove("driver")
        of_device.append({name: differs[name] for name in names})
        told = ("device", "driver", *(("build compiler",) if changes else ()))
        others.append({name: values for name, values in differs.items() if name not in told})
    main = [*described(of_device), *of_stack]
    rest = [change for change in described(others) if change not in main]
    every = list(dict.fromkeys(map(with_short_hashes, [*main, *rest])))
    count = min(len(main), _MOST_LEADING) or _MOST_LEADING_OTHERS
    return every[:count], every[count:]


def _is_told(drivers: Sequence[object], changes: str) -> bool:
    """Tell whether a change of driver adds nothing: a side has none, or it is one of the stack."""
    versions = [re.search(r"\d+(\.\d+){0,2}", str(driver)) for driver in drivers]
    return "none" in drivers or all(version and version[0] in changes for version in versions)


def answer_sentence(table: Sequence[Comparison], names: tuple[str, str], threshold: float) -> str:
    """Say in one sentence how B compares with A."""
    baseline, candidate = names
    words = wording_for(item.either.row for item in table)
    verdicts = collections.Counter[str](item.outcome.verdict for item in table)
    if verdicts.keys() <= {"incomparable"}:
        return f"Nothing could be compared between {candidate} and {baseline}."
    if table[1:] or not (item := table[0]).outcome.ratio:
        ordered = ("worse", "better", "same", "inconclusive", "incomparable")
        tally = [f"{words.verdict(v)} in {verdicts[v]:,}" for v in ordered if verdicts[v]]
        results = counted(len(table), "result")
        return f"Against {baseline}, {candidate} is {listed(tally)} of {results}."
    if not item.either.row.better:
        ratio = times(item.outcome)
        return f"In {case_of(item)}, B/A is {ratio}; nothing says which way is better."
    speed_up, leader, rival = item.outcome.as_speed_up(item.either.row.better), candidate, baseline
    if (speed_up.ratio or 1) < 1:
        speed_up, leader, rival = speed_up.reversed(), baseline, candidate
    return words.winner(leader, rival, speed_up, place=case_of(item), threshold=threshold)


def case_of(item: Comparison) -> str:
    return " ".join(filter(None, (item.either.row.workload, with_short_hashes(item.case))))


def failing_cases(table: Sequence[Comparison], *, strict: bool) -> Iterator[str]:
    """Name each case on which the check fails, with the reason."""
    for item in table:
        if why := objection(item, strict=strict):
            yield printable(f"{_named(item)}, in {item.names[1]}: {why}")


def _named(item: Comparison) -> str:
    """Name a case in a sentence, with its estimate: `sort n=8 (time on cpu, B/A 1.250)`."""
    row, ratio = item.either.row, item.outcome.ratio
    estimate = f", B/A {rounded(ratio, 4)}" if ratio else ""
    if of_means := item.outcome.of_means:
        estimate += f" in the median, {rounded(of_means, 4)} in the mean"
    return f"{case_of(item)} ({row.metric} on {targets_of(item)}{estimate})"


def _common_notes(table: Sequence[Comparison]) -> list[str]:
    """Return the notes that every compared row of a long table has, so as to give them once."""
    notes = [item.notes for item in table if item.outcome.verdict != "incomparable"]
    is_long = len(notes) > _MOST_LEADING
    return [note for note in notes[0] if all(note in row for row in notes)] if is_long else []


def _lines(table: Sequence[Comparison], among: Sequence[Comparison]) -> Iterator[list[str]]:
    several_targets = len({targets_of(item) for item in among if item.a and item.b}) > 1
    several_metrics = len({item.either.row.metric for item in among}) > 1
    common = _common_notes(among)
    for item in table:
        row, (ratio, low, high, verdict, _) = item.either.row, item.outcome
        yield [
            row.workload,
            spaced(with_short_hashes(item.case)),
            row.metric if several_metrics else "",
            targets_of(item) if several_targets else "",
            _result(item.a),
            _result(item.b),
            rounded(ratio, 4),
            span(low, high, 4),
            str(item.pairs or ""),
            verdict,
            "; ".join(filter(None, [item.reason, *(n for n in item.notes if n not in common)])),
        ]


def _result(point: Point | None) -> str:
    if point is None or point.row.median is None:
        return point.row.status if point else ""
    return f"{rounded(point.median)} {point.row.unit}".strip()


def targets_of(item: Comparison) -> str:
    return " → ".join(dict.fromkeys(point.row.target for point in (item.a, item.b) if point))


def _apart(table: Sequence[Comparison]) -> Iterator[str]:
    """Say which results were not measured together, and give the remedy if this study has one."""
    if not (apart := [item for item in table if item.interleaved is False]):
        return
    is_partly = any(item.interleaved for item in table)
    where = f"In {listed(list(dict.fromkeys(map(case_of, apart))))}, " if is_partly else ""
    pairs, names = [(i.a, i.b) for i in apart if i.a and i.b], apart[0].names
    axis, remedy = names[0].partition("=")[0], ""
    if names == tuple(point.row.target for point in pairs[0]):
        remedy = how_to_pair(pairs, None)
    elif axis in pairs[0][0].row.axes:
        remedy = how_to_pair(pairs, axis)
    yield f"{where}A and B were {NOT_TOGETHER}. {remedy}".strip()


def _unlike_the_medians(table: Sequence[Comparison]) -> Iterator[str]:
    """Name the paired ratios that a reader would not get by dividing the column B by A."""
    unlike = []
    for item in table:
        if item.pairs and item.a and item.b and (ratio := item.outcome.ratio):
            of_medians = item.b.median / item.a.median
            if max(of_medians / ratio, ratio / of_medians) > _PUZZLING_FACTOR:
                unlike.append(f"{rounded(of_medians, 4)} for {_named(item)}")
    if unlike:
        yield (
            "B/A comes from the pairs. The results varied so much between processes that the two "
            f"medians alone give {'; '.join(unlike)}."
        )


def sentences(table: Sequence[Comparison]) -> Iterator[str]:
    """Yield the lines under the table: the verdicts' counts, the means, and what else differs."""
    counts = collections.Counter(item.outcome.verdict for item in table)
    yield (", ".join(f"{n} {verdict}" for verdict, n in counts.items()) or "No cases") + "."
    if len(table) > _LONG_TABLE and (worse := [i for i in table if i.outcome.verdict == "worse"]):
        worse.sort(key=lambda item: -abs(math.log(item.outcome.ratio or math.inf)))
        yield f"Worse by the most: {'; '.join(map(_named, worse[:_MOST_LEADING_OTHERS]))}."
    if common := _common_notes(table):
        yield f"In every compared case, {listed(common)}."
    if suspected := [_named(item) for item in table if item.suspected]:
        yield f"{SUSPECTED.capitalize()}: {'; '.join(suspected)}."
    yield from _apart(table)
    yield from _unlike_the_medians(table)
    if any(item.clock == "device" for item in table):
        yield "All times are by the device's clock."
    averaged = (item for item in table if item.geometric_mean is not None)
    for group in grouped(averaged, lambda item: item.mean_group).values():
        both = {"A": [i.a.row for i in group if i.a], "B": [i.b.row for i in group if i.b]}
        when = (f"{n} {rs[0].evidence}, {days(r.date for r in rs)}" for n, rs in both.items())
        low, high = group[0].mean_interval
        row = both["A"][0]
        metric = f"{row.metric} ({row.unit})" if row.metric == "value" and row.unit else row.metric
        interval = interval_text(low, high, 4) + ("" if low else ", since a case has none")
        interval = f"{interval}; " if len(group) > 1 else ""  # a lone case has its row's interval
        yield (
            f"{targets_of(group[0])}, {metric}: "
            f"geometric mean of B/A {rounded(group[0].geometric_mean, 4)} "
            f"over {counted(len(group), 'case')} ({interval}"
            f"{row.better or 'neither'} is better; {'; '.join(when)})."
        )
    yield from (f"Also differs: {change}" for change in _differences(table)[1])
