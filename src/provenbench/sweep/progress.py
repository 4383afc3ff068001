"""What a sweep shows: its progress while it runs, and its table and exit status at the end."""

import contextlib
import json
import logging
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from provenbench.files.disk import write_whole
from provenbench.files.layout import slug
from provenbench.model.numerals import counted
from provenbench.records.evidence import Entry, Gap, Line, evidence_of
from provenbench.records.merged import origins
from provenbench.records.record import FAILURES
from provenbench.report.text.bar import bar_text
from provenbench.study import received
from provenbench.study.loading import Study
from provenbench.study.request import Request
from provenbench.sweep import workfiles

_LINE_EVERY_S = 10

_CONFINED = (
    "This study came from a bundle, so its code runs confined, with no network and only the files "
    f"that {received.LISTING} lists. If a case crashed for lack of a file, add the file and run "
    "`provenbench run --retry-failed`."
)


def note_planned(target: str, workload: str, cases: int, spent_s: float | None = None) -> None:
    """Store a job's count of cases, for the progress bars of the sweep's other jobs."""
    write_whole(_path(target, workload), json.dumps({"cases": cases, "spent_s": spent_s}))


def _path(target: str, workload: str) -> Path:
    return workfiles.PROGRESS / f"{slug(target)}+{slug(workload)}.json"


class Progress:
    """The progress bar of one measure job, which counts the sweep's other jobs too."""

    def __init__(self, cases: Mapping[str, int], workload: str, rounds: int) -> None:
        """`cases` has the number of cases on each of the job's targets."""
        self._counts, self._workload, self._rounds = cases, workload, rounds
        self._cases = sum(cases.values())
        paths = set(workfiles.PROGRESS.glob("*.json")) - {_path(name, workload) for name in cases}
        jobs = [json.loads(path.read_text()) for path in paths]
        self._earlier = sum(job["cases"] for job in jobs if job["spent_s"] is not None)
        self._earlier_s = sum(job["spent_s"] or 0 for job in jobs)
        self._later = sum(job["cases"] for job in jobs if job["spent_s"] is None)
        self._shares: dict[tuple[str, str], float] = {}
        self._done = 0.0
        self._began = time.monotonic()
        self._shown = self._began - _LINE_EVERY_S + 2
        targets, count = ", ".join(cases), counted(self._cases, "case")
        logging.getLogger(__name__).info("Measuring %s on %s: %s", workload, targets, count)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock for work, such as a build, that says nothing of a case's duration."""
        began = time.monotonic()
        yield
        self._began += time.monotonic() - began

    @contextlib.contextmanager
    def holding(self, lock: contextlib.AbstractContextManager[None]) -> Iterator[None]:
        """Hold a lock, with the clock stopped for as long as it is waited for."""
        with contextlib.ExitStack() as stack:
            with self.paused():
                stack.enter_context(lock)
            yield

    def advance(self, target: str, case: str, number: int, *, last: bool) -> None:
        """Note that a case finished round `number`. It may need more than the fewest rounds."""
        share = 1.0 if last else (number + 1) / max(self._rounds + 2, number + 3)
        self._done += share - self._shares.get((target, case), 0)
        self._shares[target, case] = share
        now = time.monotonic()
        if now - self._shown >= (0.2 if sys.stderr.isatty() else _LINE_EVERY_S):
            self._shown = now
            line = self._line(now - self._began)
            text = f"\r{line}\x1b[K" if sys.stderr.isatty() else f"{line}\n"
            print(text, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        case_s = (time.monotonic() - self._began) / self._cases
        for target, cases in self._counts.items():
            note_planned(target, self._workload, cases, cases * case_s)
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _line(self, spent_s: float) -> str:
        done = self._earlier + self._done
        total = self._earlier + self._cases + self._later
        left_s = (self._cases - self._done) * spent_s / self._done
        left_s += self._later * (self._earlier_s + spent_s) / done
        left = f"{left_s:.0f} s" if left_s < 100 else f"{left_s / 60:.0f} min"
        return f"  {bar_text(done / total)} of {counted(total, 'case')}, about {left} left"


def conclude(
    study: Study, request: Request, targets: Collection[str], today: list[Line] | None = None
) -> None:
    """Print the rows of the swept `targets`, and exit with an error if anything failed."""
    from provenbench.analysis.summary import summary_of
    from provenbench.report.text.checkup import verdict_lines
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
    for text in verdict_lines(lines):
        print(printable(text))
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
    if any(isinstance(line, Gap) and line.status == "wrong" for line in lines):
        problems["No case printed one of the metrics"] = 1
    is_pending = any(isinstance(line, Gap) and line.status == "pending" for line in lines)
    if is_pending and not problems and not request.retry_failed:
        problems["Some cases are still not measured; `provenbench status` says why"] = 1
    for message in problems:
        print(message, file=sys.stderr)
    if problems:
        sys.exit(max(problems.values()))
