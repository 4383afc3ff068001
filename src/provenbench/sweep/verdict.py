"""The end of a sweep: its table, and its exit status."""

import sys
from collections.abc import Collection

from provenbench.analysis.rows import Row
from provenbench.records.evidence import evidence_of
from provenbench.records.merged import origins
from provenbench.records.record import FAILURES
from provenbench.study.loading import Study
from provenbench.sweep import stamps
from provenbench.sweep.request import current_request


def conclude(
    study: Study, rows: list[Row], targets: Collection[str], known: dict[str, int]
) -> None:
    """`targets` are those that were swept, and `known` are problems with their exit statuses."""
    from provenbench.report.accounts import accounts
    from provenbench.report.terminal import print_rows, printable

    request, whole = current_request(), set(targets) == study.config.targets.keys()
    problems = known | stamps.problems_in(stamps.FOLDER.rglob("*.stamp"))
    rows = [
        r
        for r in rows
        if request.selects(r["target"], r["workload"]) and (whole or r["target"] in targets)
    ]
    if request.verbose:
        ids = {row["id"] for row in rows}
        entries = evidence_of(study, everything=False).entries
        for line in accounts(entry for entry in entries if entry.record.id in ids):
            print(printable(line), file=sys.stderr)
    print_rows(rows)
    # A failure on another machine, or long ago, is not this sweep's.
    ours = set(targets) - origins(study).keys()
    rows = [row for row in rows if row["target"] in ours and row["evidence"] == "current"]
    failed = {row["id"] for row in rows if row["status"] in FAILURES}
    if logs := [name for name in failed if study.results.failure_log(name).exists()]:
        print(
            f"Logs: results/logs/failed/{logs[0] if len(logs) == 1 else 'ID'}.log", file=sys.stderr
        )
    if failed:
        problems[f"{len(failed)} of the cases ended as wrong, crashed or timeout"] = 1
    if not problems and not request.retry_failed and any(r["status"] == "pending" for r in rows):
        problems["Some cases are still not measured; `provenbench status` says why"] = 1
    for message in problems:
        print(message, file=sys.stderr)
    if problems:
        sys.exit(max(problems.values()))
