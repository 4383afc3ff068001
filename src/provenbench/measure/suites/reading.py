"""Turns what a suite reported about one benchmark into a process's samples, or a failure."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import cast

from pydantic import ValidationError

from provenbench.formats.result import ImportedResult
from provenbench.measure.suites.harness import Harness
from provenbench.model import units
from provenbench.model.measurement import Failure, FailureStatus, Measurement, Outcome

MOST_SAMPLES = 10
"""A process keeps so many samples of a benchmark. More are averaged in consecutive blocks."""


def outcome_of(result: ImportedResult, unit: str, whole: Measurement) -> Outcome:
    """`whole` is the measurement of the process, whose disturbance each benchmark shares."""
    if result.status != "unverified":
        reason = f"{result.tool} reported: {result.reason}"
        return {"status": cast(FailureStatus, result.status), "reason": reason}
    times = [*itertools.chain(*result.processes)] or [result.reported or 0.0]
    samples = [mean * (units.factor(result.unit, unit) or 0) for mean in _block_means(times)]
    if not all(0 < sample < math.inf for sample in samples):
        reason = f"{result.tool} gave it no time above zero; the work may have been optimised away"
        return {"status": "crashed", "reason": reason}
    measurement = Measurement(samples={"time": samples}, lost=whole.get("lost", {}).copy())
    if "profile" in whole:
        measurement["profile"] = whole["profile"]
    return {"status": "ok", "measurement": measurement}


def _block_means(times: Sequence[float]) -> list[float]:
    blocks = min(len(times), MOST_SAMPLES)
    ends = [len(times) * number // blocks for number in range(blocks + 1)]
    return [statistics.fmean(times[start:end]) for start, end in itertools.pairwise(ends)]


def unreadable(harness: Harness, error: ValueError) -> Failure:
    cause = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    reason = (
        f"the command's output is not what {harness.title} gives: {cause}. "
        "The command must pass on the flags that provenbench adds"
    )
    return {"status": "crashed", "reason": reason}
