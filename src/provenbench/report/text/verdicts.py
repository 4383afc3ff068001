"""What `judge` prints: its rows, a table for each problem, and the scores over a folder."""

import collections
from collections.abc import Iterator, Mapping

from provenbench.analysis.compare.side_by_side import RatiosByBaseline, SideBySide, scores_among
from provenbench.analysis.verdict import Ratio
from provenbench.model.axes import FORWARD, PASS_AXIS, Value
from provenbench.model.judging import BASELINES, PROBLEM_AXIS, Task
from provenbench.report.text import grids, timings
from provenbench.report.text.grids import PointTable
from provenbench.report.text.terminal import printable
from provenbench.study.problems import Problems

Rows = list[dict[str, object]]


class Verdicts:
    """Collects the candidates. Each addition returns its new rows, and any finished table."""

    def __init__(self, problems: Problems, files: Mapping[str, str]) -> None:
        """`files` has each candidate's path, by its name."""
        self._problems, self._files = problems, files
        self.rows: Rows = []
        self._places: Rows = []
        """The cells that name each problem, workload line and pass."""
        self._tables: list[PointTable] = []
        self._ratios: dict[tuple[str, str | None], dict[str, dict[str, Ratio | None]]] = {}

    def add(self, problem: str, task: Task, compared: SideBySide) -> tuple[Rows, str | None]:
        line, timed_pass = task["line"], task["timed_pass"]
        axes: dict[str, Value] = {**(line["stated_axes"] if line else {})}
        axes |= {PASS_AXIS: timed_pass} if timed_pass else {}
        about: dict[str, object] = (
            {PROBLEM_AXIS: line["definition"], "uuid": line["uuid"]}
            if line
            else {PROBLEM_AXIS: problem}
        )
        is_first = (problem, timed_pass) not in self._ratios
        rows, plain = [], timings.as_dicts(compared)
        taken = {*plain[0], *about, "file"}
        place = about | {f"axis_{a}" if a in taken else a: value for a, value in axes.items()}
        self._places += [place] if is_first else []
        for row in plain:
            file = self._files[str(row["name"])]
            row |= {"file": None if file in BASELINES else file, **place}
            rows += [row] if is_first or file not in BASELINES else []
        self.rows += rows
        by_baseline = self._ratios.setdefault((problem, timed_pass), {})
        for baseline, ratios in compared.to_baselines.items():
            by_baseline.setdefault(baseline, {}).update(ratios)
        self._tables.append(PointTable(axes, compared))
        is_unfinished = timed_pass == FORWARD or (line and problem != self._problems.names[-1])
        if is_unfinished:
            return rows, None
        tables, self._tables = self._tables, []
        heading = f"{printable(problem)}\n" if self._problems.is_folder and not line else ""
        return rows, heading + grids.display_of(tables).text()

    def add_missing(self, name: str, reason: str) -> tuple[Rows, str | None]:
        """Add a candidate that was named on standard input, and does not exist."""
        missing = {"name": name, "status": "skipped", "reason": reason, "file": self._files[name]}
        rows = [dict.fromkeys(self.rows[0]) | missing | place for place in self._places]
        self.rows += rows
        return rows, printable(f"`{name}`: skipped: {reason}")

    def scores(self) -> Iterator[str]:
        """Yield KernelBench's `fast_p` of each candidate, for a folder of its problems."""
        by_pass: dict[str | None, list[RatiosByBaseline]] = collections.defaultdict(list)
        for (_, timed_pass), ratios in self._ratios.items():
            by_pass[timed_pass].append(ratios)
        is_scored = self._problems.is_folder and not self._problems.definition
        for timed_pass, problems in by_pass.items() if is_scored else ():
            tried = dict.fromkeys(self._files, len(problems))
            place = f"{timed_pass.capitalize()} pass: " if timed_pass else ""
            yield from (score.sentence for score in scores_among(tried, problems, place))
