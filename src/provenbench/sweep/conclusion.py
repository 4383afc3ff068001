"""The end of a sweep: its table, and its exit status."""

import sys
from collections.abc import Collection

from provenbench.records.evidence import Entry, Gap, Line, evidence_of
from provenbench.records.merged import origins
from provenbench.records.record import FAILURES
from provenbench.study import received
from provenbench.study.loading import Study
from provenbench.study.request import Request
from provenbench.sweep import workfiles

_CONFINED = (
    "This study came from a bundle, so its code runs confined, with no network and only the files "
    f"that {received.LISTING} lists. If a case crashed for lack of a file, add the file and run "
    "`provenbench run --retry-failed`."
)


def conclude(
    study: Study, request: Request, targets: Collection[str], today: list[Line] | None = None
) -> None:
    """Print the rows of the swept `targets`, and exit with an error if anything failed."""
    from provenbench.analysis.summary import summary_of
    from provenbench.report.text.tables import descriptions, print_scores, print_summary
    from provenbench.report.text.terminal import printable

    is_whole = set(targets) == study.config.targets.keys()
    lines = [
        line
        for line in today or evidence_of(study, everything=False).today
        if request.selects(line.target, line.workload) and (is_whole or line.target in targets)
    ]
    if request.verbose:
        for text in descriptions(line for line in lines if isinstance(line, Entry)):
            print(printable(text), file=sys.stderr)
    print_summary(summary_of(lines))
    print_scores(lines)
    # A failure on another machine, or long ago, is not this sweep's.
    ours = set(targets) - origins(study).keys()
    lines = [line for line in lines if line.target in ours]
    current = [x.record for x in lines if isinstance(x, Entry) and x.evidence == "current"]
    failed = [record.id for record in current if record.status in FAILURES]
    if logs := [name for name in failed if study.results.failure_log(name).exists()]:
        name = logs[0] if len(logs) == 1 else "*"
        print(f"Logs: results/logs/failed/{name}.log", file=sys.stderr)
    if received.is_confined(study.root) and any(record.status == "crashed" for record in current):
        print(_CONFINED, file=sys.stderr)
    problems = workfiles.problems()
    if failed:
        problems[f"{len(failed)} of the cases ended as wrong, crashed or timeout"] = 1
    is_pending = any(isinstance(line, Gap) and line.status == "pending" for line in lines)
    if is_pending and not problems and not request.retry_failed:
        problems["Some cases are still not measured; `provenbench status` says why"] = 1
    for message in problems:
        print(message, file=sys.stderr)
    if problems:
        sys.exit(max(problems.values()))
