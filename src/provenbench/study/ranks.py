"""Checks a workload's `ranks` against its cases, its metrics and its targets."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from provenbench.model.placeholders import fill
from provenbench.study.cases import Case
from provenbench.study.commands import MetricRule
from provenbench.study.config import Target, WorkloadEntry

MAX_RANKS = 10_000_000
_LAUNCHER = re.compile(r"(mpiexec|mpirun|prterun|orterun)(\.\w+)?|srun")


def rank_faults(
    entry: WorkloadEntry,
    cases: Iterable[Case],
    metrics: Mapping[str, MetricRule],
    targets: Mapping[str, Target],
) -> Iterator[str]:
    """Yield each reason why a workload's `ranks` cannot be started or measured."""
    if not (entry.ranks and entry.command):
        return
    for text in dict.fromkeys(fill(entry.ranks, case.stated) for case in cases):
        if not (re.fullmatch("[0-9]{1,9}", text) and 0 < int(text) <= MAX_RANKS):
            choices = f'a whole number from 1 to {MAX_RANKS:,}, or an axis as in `"{{ranks}}"`'
            yield f"`{text}` is no number of ranks; give {choices}"
    if _LAUNCHER.fullmatch(program := PurePath(entry.command[0]).name):
        yield f"every rank would run `{program}`; leave the launcher out of the command"
    measures = {rule.measure for rule in metrics.values()}
    if "instructions" in measures:
        yield "ranks poll while they wait, so their `instructions` say nothing of their work"
    for name, target in targets.items():
        for measure in ("cpu-time", "energy"):
            if target.nodes > 1 and measure in measures:
                yield f"`{measure}` cannot be read from the several nodes of `{name}`"
