"""What the page shows when a case is opened: its samples, its check and its provenance."""

import json
import shlex
import statistics
from collections.abc import Sequence

from provenbench.analysis.points import Point
from provenbench.model.numerals import rounded
from provenbench.records.record import Process
from provenbench.report.page.data import shortened
from provenbench.report.text.systems import facts_of
from provenbench.study.cases import case_name, with_short_hashes
from provenbench.study.commands import Check
from provenbench.study.loading import Study

_MOST_SAMPLES = 400_000
"""In the whole page. A process that has more than its share is shown by evenly spaced ranks."""
_OF_A_PROCESS = 5, 41


def cases_data(study: Study, points: Sequence[Point]) -> object:
    """Return an entry for each row. Facts that many share are listed once, under `shared`."""
    processes = sum(len(point.record.processes) for point in points)
    least, most = _OF_A_PROCESS
    count = max(least, min(most, _MOST_SAMPLES // (2 * processes or 1)))
    shared: dict[str, int] = {}

    def index(facts: dict[str, object]) -> int:
        text = json.dumps([(name, str(value)) for name, value in facts.items() if value])
        return shared.setdefault(text, len(shared))

    cases = [
        [
            _processes(point, count),
            index(_check(point, study)),
            index(facts_of(point.record)),
            index(_uses(point)),
            [point.row.processes, point.row.min, point.row.se, point.row.reported, point.row.key],
        ]
        for point in points
    ]
    return {"cases": shortened(cases, 4), "shared": list(map(json.loads, shared))}


def _processes(point: Point, count: int) -> list[object]:
    def described(process: Process, state: str) -> list[object]:
        samples = process.samples.get(point.row.metric, [])
        device = process.device_ms if point.row.device_median else []
        return [state, *(_strip(own, count) for own in (samples, device))]

    record = point.record
    kept = [(p, "disturbed" if p.disturbed else "") for p in record.processes]
    every = [*kept, *((p, "disturbed, set aside") for p in record.set_aside or [])]
    every.sort(key=lambda pair: pair[0].round or 0)
    return [described(*pair) for pair in every] if point.row.median is not None else []


def _strip(samples: list[float], count: int) -> list[object] | None:
    """Return how many samples there are, their median, and at most `count` of them."""
    if not samples:
        return None
    ordered = sorted(samples)
    if len(ordered) > count:
        ordered = [ordered[round(n * (len(samples) - 1) / (count - 1))] for n in range(count)]
    return [len(samples), statistics.median(samples), ordered]


def _check(point: Point, study: Study) -> dict[str, object]:
    row, about = point.row, point.record.about
    outcomes = {
        "ok": "passed in every process",
        "unverified": "nothing checked the answer",
    }
    entry = study.config.workloads.get(row.workload)
    rules = entry.check if entry and row.evidence == "current" else None
    error = row.error_over_bound
    return {
        "Status": f"{row.status}: {row.reason or outcomes.get(row.status)}",
        "Rule": "; ".join(map(_rule, rules or [])),
        "Checked on": about.get("checked_on"),
        "Bounds": ", ".join(f"{name} {v:.2g}" for name, v in about.get("bounds", {}).items()),
        "Worst error": error is not None and f"{rounded(100 * error, 2)}% of its bound",
        "Notes": "; ".join(about.get("notes", [])),
    }


def _rule(check: Check) -> str:
    given = check.model_dump(exclude_defaults=True)
    return ", ".join(f"{n}: {shlex.join(v) if n == 'command' else v}" for n, v in given.items())


def _uses(point: Point) -> dict[str, object]:
    row, record = point.row, point.record
    named = (use for use in record.uses if use.startswith(("package:", "library:", "commit:")))
    software = (f"{use.partition(':')[2]} {record.uses[use]}" for use in named if record.uses[use])
    return {
        "Ran on": row.device,
        "Its driver": row.driver,
        "Method": point.metric.method,
        "Command": record.conditions.get("command"),
        "Commit": row.revision and f"{row.revision.commit} {row.revision.subject}",
        "Details": case_name(row.details).replace(",", ", "),
        "Data in cache": row.cache,
        "Software": with_short_hashes("; ".join(software)),
    }
