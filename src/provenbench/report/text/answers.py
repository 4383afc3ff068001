"""What a report leads with: what is fastest, how surely, and whether published speed-ups held."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from provenbench.analysis.compare.apart import NOT_TOGETHER, how_to_pair
from provenbench.analysis.compare.rankings import TARGET, Ranking, Reproduced, SpeedUps, run_of
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.history import changes_in, in_commit_order
from provenbench.analysis.points import Point, grouped, points_of
from provenbench.model import units
from provenbench.model.numerals import counted, interval_text, rounded
from provenbench.records.evidence import Evidence, marked
from provenbench.report.charts.data import Datum, Measure, datum_of, label_of, varying
from provenbench.report.charts.study_charts import LEAST_POINTS
from provenbench.report.text.context import with_stacks
from provenbench.report.text.scaling import scaling_details, scaling_headline
from provenbench.report.text.terminal import console, print_table, printable
from provenbench.report.text.wording import FAILED, Wording, doubt_about, times, wording_for
from provenbench.report.workload_results import WorkloadResults, alike, workload_results
from provenbench.study.cases import spaced, with_short_hashes
from provenbench.study.loading import Study

CLAIM_HEADERS = "in", "comparison", "case", "published", "here", "outcome"


class Answer(NamedTuple):
    headline: str
    detail: str = ""


def wording_of(ranking: Ranking) -> Wording:
    return wording_for(point.row for point in ranking.examples.values())


def name_in(ranking: Ranking, comparator: str) -> str:
    point = ranking.examples.get(comparator) or ranking.failures[comparator][0]
    name = label_of(point.row.axes, [ranking.axis], named=True) or comparator
    return f"{name} (CPU)" if point.cost and not point.ran_on_its_target else name


def failures_of(ranking: Ranking, comparator: str) -> str:
    """Say how a comparator failed, as `was wrong in 2 cases`. Empty if it passed every case."""

    def how(point: Point) -> tuple[str, str]:
        is_elsewhere = ranking.target not in (None, run_of(point))
        return point.row.status, f" on {run_of(point)}" if is_elsewhere else ""

    return " and ".join(
        f"{FAILED[status]} in {counted(len(points), 'case')}{where}"
        for (status, where), points in grouped(ranking.failures.get(comparator, ()), how).items()
    )


def _failed(ranking: Ranking, comparators: Iterable[str]) -> str:
    """Say how some comparators failed, as `b was wrong in 1 case and c crashed in 2 cases`."""
    return listed([f"{name_in(ranking, n)} {failures_of(ranking, n)}" for n in comparators])


def place_of(ranking: Ranking) -> str:
    """Say what a ranking is of: `matmul on gpu`."""
    row, workloads = ranking.example.row, ranking.workloads
    what = counted(len(workloads), "workload") if workloads[1:] else workloads[0]
    has_other_metrics = workloads[1:] or len(ranking.example.entry.metrics) > 1
    if has_other_metrics and row.metric != "time":
        what += f" ({row.metric})"
    return marked(f"{what} on {ranking.target}" if ranking.target else what, row.evidence)


def answer_of(results: WorkloadResults) -> Answer | None:
    """Answer with a workload's scaling, or its first comparison, or else with its results."""
    if curves := next(iter(results.curves.values()), None):
        caveats = _caveats([point for curve in curves for point in curve.points.values()])
        detail = " ".join([*scaling_details(curves), *caveats])
        return Answer(*map(with_short_hashes, (scaling_headline(curves), detail)))
    if rankings := [r for r in results.rankings if r.example.row.evidence != "carried-forward"]:
        return ranking_answer(rankings[0])
    wholes = [point for point in results.points if not point.repeats_others]
    groups = alike(point for point in wholes if point.row.evidence != "carried-forward")
    return _plain_answer([p for p in groups[0] if p.row.median is not None]) if groups else None


def ranking_answer(ranking: Ranking) -> Answer:
    words, commits = wording_of(ranking), _commits_in_order(ranking)
    last = ranking.between(commits[-1], commits[0]) if commits else None
    lead = last or ranking.lead()
    leader, rival = _names_with_stacks(ranking, lead)
    place, mean = place_of(ranking), lead.mean
    amount, apart = words.amount(mean, rival), _apart(ranking, lead.comparator)
    if lead.comparator in ranking.failures:
        headline = f"No winner in {place}: {_failed(ranking, ranking.failures)}."
        where_passed = f"On the {counted(len(lead.each), 'case')} that both passed"
        caveats = _caveats([p for case in lead.each for p in (case.point, case.baseline)])
        detail = " ".join([f"{where_passed}, {leader} is {amount}.", *caveats, *apart])
        return Answer(headline, detail if mean.ratio else "")
    failures = [f"{_failed(ranking, ranking.failures)}."] if ranking.failures else []
    if not mean.ci_low:
        why = f"{leader} against {rival} has no interval: that takes several undisturbed processes."
        return Answer(f"No clear winner in {place}.", " ".join([why, *failures]))
    if last:
        outcome = "is" if mean.verdict == "inconclusive" else "ends"
        headline = (
            f"Over its commits, {place} {outcome} {words.verdict(mean.verdict)}: "
            f"the last, {leader}, is {amount}."
        )
    elif (worse := lead.verdicts["worse"]) and worse >= lead.verdicts["better"]:
        on_average = f"on average {leader} is {amount}{doubt_about(mean)}"
        headline = f"In {place} it depends on the case: {on_average}."
    else:
        leaves_some_out = (ranking.failures.keys() & ranking.examples.keys()) - {lead.baseline}
        if leaves_some_out and mean.verdict == "better":
            place += ", of those that passed every case"
        wins_all = lead.verdicts["better"] == len(lead.each)
        names = name_in(ranking, lead.comparator), name_in(ranking, lead.baseline)
        headline = words.winner(
            leader, rival, mean, place=place, on_average=not wins_all, short_names=names
        )
    others = _steps(ranking, words) if last else _over_the_slowest(ranking, lead, words)
    grounds = _grounds(lead, name_in(ranking, lead.comparator), words)
    details = *failures, *grounds, *_gaps(ranking, lead.comparator), *others
    return Answer(headline, " ".join([*details, *apart]))


def _names_with_stacks(ranking: Ranking, lead: SpeedUps) -> list[str]:
    """Name two sides. Targets get the compilers and libraries that set them apart."""
    names = [name_in(ranking, name) for name in (lead.comparator, lead.baseline)]
    if ranking.axis != TARGET or names[0] == names[1]:
        return names
    rows = [case.point.row for case in lead.each], [case.baseline.row for case in lead.each]
    return with_stacks(dict(zip(names, rows, strict=True)))


def _commits_in_order(ranking: Ranking) -> list[str]:
    """Return a ranking's comparators, oldest first, if they are a range of commits."""
    names = {point.row.id: name for name, point in ranking.examples.items()}
    rows = in_commit_order([point.row for point in ranking.examples.values()])
    is_range = all(row.revision and row.revision.axis == ranking.axis for row in rows)
    return [names[row.id] for row in rows] if is_range and len(rows) >= LEAST_POINTS else []


def _grounds(lead: SpeedUps, name: str, words: Wording) -> Iterator[str]:
    """Say which cases and which clock a mean speed-up rests on."""
    points = [point for case in lead.each for point in (case.point, case.baseline)]
    if len(lead.each) > 1:
        some = "" if lead.averaged == len(lead.each) else f"{lead.averaged:,} of "
        counts = lead.verdicts
        unclear = counts.pop("inconclusive", 0)
        tally = [f"{words.verdict(verdict)} in {n:,}" for verdict, n in counts.most_common()]
        parts = tally and f"{name} is {listed(tally)}", unclear and f"{unclear:,} inconclusive"
        cases = f"{some}{len(lead.each):,} cases"
        yield f"That is the geometric mean of {cases}: {'; '.join(p for p in parts if p)}."
    if any(point.row.device_median for point in points):
        yield f"Times are by the {'device' if points[0].on_device else 'wall'} clock."
    yield from _caveats(points)


def _gaps(ranking: Ranking, comparator: str) -> Iterator[str]:
    """Say what a claim about a comparator leaves out."""
    name = name_in(ranking, comparator)
    if lacking := sum(comparator not in case for case in ranking.cases):
        yield f"{name} has no figure for {counted(lacking, 'other case')}."
    compared = {comparator, *(speed_ups.comparator for speed_ups in ranking.over(comparator))}
    if apart := [with_short_hashes(rival) for rival in ranking.measured if rival not in compared]:
        yield f"{name} shares no case of equal work and method with {listed(apart)}."


def _apart(ranking: Ranking, comparator: str) -> list[str]:
    """Name the rivals that were not measured together with a comparator, and give the remedy."""
    if not (rivals := [speed_ups for speed_ups in ranking.over(comparator) if speed_ups.apart]):
        return []
    names = [name_in(ranking, rival.comparator) for rival in rivals]
    cases = [case for rival in rivals for case in rival.apart]
    is_partly = any(len(rival.apart) < len(rival.each) for rival in rivals)
    where = f"In {counted(len({case.case for case in cases}), 'case')}, " if is_partly else ""
    sides = listed([name_in(ranking, comparator), *names])
    axis = None if ranking.axis == TARGET else ranking.axis
    remedy = how_to_pair([(case.baseline, case.point) for case in cases], axis)
    return [with_short_hashes(f"{where}{sides} were {NOT_TOGETHER}. {remedy}".strip())]


def _caveats(points: Sequence[Point]) -> Iterator[str]:
    if any(point.row.status == "unverified" for point in points):
        yield "Nothing checked the answers."
    if any(point.row.is_disturbed for point in points):
        yield "Other work disturbed some of the figures."


def _steps(ranking: Ranking, words: Wording) -> Iterator[str]:
    """Name the commits at which a case moved to another level."""
    changes = changes_in(point for case in ranking.cases for point in case.values())
    places = dict.fromkeys(
        f"{words.worse if change.is_worse else words.better} "
        + ("at" if change.kind == "step" else f"in a drift from {change.place(change.before)} to")
        + f" {change.place(change.after)} ({change.subject})"
        for change in changes
    )
    if places:
        yield with_short_hashes(f"It gets {listed(list(places))}.")


def _over_the_slowest(ranking: Ranking, lead: SpeedUps, words: Wording) -> Iterator[str]:
    """Give the leader's largest speed-up, unless the headline has already."""
    others = (speed_ups.reversed() for speed_ups in ranking.over(lead.comparator))
    beaten = [speed_ups for speed_ups in others if speed_ups.mean.verdict == "better"]
    last = max(beaten, key=lambda speed_ups: speed_ups.mean.ratio or 0, default=None)
    if last and last.baseline != lead.baseline:
        leader, rival = (name_in(ranking, name) for name in (last.comparator, last.baseline))
        yield f"{leader} is {times(last.mean)} as {words.good} as {rival}."


def _plain_answer(points: Sequence[Point]) -> Answer:
    """Give the result of the only case, or the lowest and the highest result."""
    column = "throughput" if all(point.row.throughput for point in points) else "median"
    measure, row = Measure.for_column(column, points[0].row), points[0].row
    readings = sorted((datum_of(point, column) for point in points), key=lambda r: r.value or 0)
    axes = varying([reading.at for reading in readings])

    def amount(reading: Datum) -> str:
        at = label_of(reading.at, axes, named=True)
        figure = f"{rounded(reading.value)} {measure.unit}".strip()
        figure += f" ({interval_text(reading.low, reading.high)})"
        return f"{figure} at {at}" if at else figure

    place = row.workload if TARGET in axes else f"{row.workload} on {row.target}"
    verb = "takes" if units.is_time(measure.unit) else "gives"
    span = f"from {amount(readings[0])} to " if readings[1:] else ""
    headline = with_short_hashes(f"{place} {verb} {span}{amount(readings[-1])}.")
    return Answer(headline, " ".join(_caveats(points)))


def current_results(evidence: Evidence, study: Study) -> list[WorkloadResults]:
    entries = (entry for entry in evidence.entries if entry.evidence == "current")
    return workload_results(points_of(entries), study)


def reproduction_of(
    published: Sequence[WorkloadResults], here: Sequence[WorkloadResults]
) -> list[Reproduced]:
    """Check every comparison that the published report made."""
    by_name = {results.name: results for results in here}
    claims: list[Reproduced] = []
    for results in published:
        for ranking in results.rankings:
            local = by_name.get(results.name)
            candidates = local.along(ranking.axis, results.clock) if local else []
            same = (
                candidate
                for candidate in candidates
                if _claim_place(candidate) == _claim_place(ranking)
            )
            claims += ranking.reproduced_in(next(same, None))
    return claims


def _claim_place(ranking: Ranking) -> tuple[str | None, str, str]:
    """Say where a ranking belongs. A merged machine's goes by its target in the config."""
    point = ranking.example
    return ranking.target and point.record.target, point.row.metric, point.row.evidence


def verdict_sentence(claims: Sequence[Reproduced]) -> str:
    if not claims:
        return "The bundle compares nothing, so it has no ratio to reproduce."
    counts = collections.Counter(item.outcome for item in claims)
    words = {"no claim": "published as inconclusive", "inconclusive": "inconclusive here"}
    parts = [f"{count:,} {words.get(outcome, outcome)}" for outcome, count in counts.most_common()]
    return f"Of {counted(len(claims), 'published comparison')}: {listed(parts)}."


def claim_cells(claims: Sequence[Reproduced]) -> list[list[str]]:
    """Return a line for each comparison, under `CLAIM_HEADERS`."""
    rankings = dict.fromkeys(item.ranking for item in claims)
    about = {ranking: (place_of(ranking), wording_of(ranking)) for ranking in rankings}

    def cells(item: Reproduced) -> list[str]:
        place, words = about[item.ranking]
        names = (name_in(item.ranking, name) for name in (item.comparator, item.baseline))
        case = spaced(with_short_hashes(item.case[2])) if item.case else "geometric mean"
        ratios = item.published, item.here
        texts = (f"{times(r)}, {words.verdict(r.verdict)}" if r.ratio else "" for r in ratios)
        return [place, " over ".join(names), case, *texts, item.outcome]

    return list(map(cells, claims))


def print_reproduction(claims: Sequence[Reproduced]) -> None:
    out = console()
    out.print()
    if claims:
        out.print("Speed-ups, with their 95% intervals:\n")
        print_table(CLAIM_HEADERS, claim_cells(claims))
        out.print()
    out.print(printable(verdict_sentence(claims)), soft_wrap=True)
