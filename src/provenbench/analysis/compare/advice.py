"""Says what would settle an `inconclusive` comparison."""

import math

from provenbench.analysis.compare.process_pairs import Estimate, pairs_for_alarm, width
from provenbench.analysis.compare.ratios import Pair, Ratio

_MOST_TIMES = 50
"""Past this many times as long, measuring for longer is no advice."""
_STEADIER = "or a steadier metric such as `instructions`"


def what_would_settle(pair: Pair, found: Estimate | None, ratio: Ratio, threshold: float) -> str:
    """`found` is the estimate from the pair's processes, if they ran next to each other."""
    if not pair.better:
        return "its source does not say which way is better; import it with `--better`"
    if found and pair.processes and pair.processes.may_stop:
        return _after_measuring(found, pair.cases, threshold)
    if pair.disturbed or (found and found.with_disturbed):
        return "`--measure`, or `run --force` on a quiet machine, would settle it"
    if ratio.ci_low is None:
        return "one process gives no interval"
    if found:
        return "`--measure` would go on until it is settled"
    return "more `processes`, a wider `--threshold` or `--measure` would settle it"


def _after_measuring(found: Estimate, cases: int, threshold: float) -> str:
    if math.isinf(width(found.alarm)):
        needed = pairs_for_alarm(cases, disturbed=found.with_disturbed)
        if found.pairs >= needed:
            return (
                f"other work took nearly all of the time; it needs a quieter machine, {_STEADIER}"
            )
        return f"an alarm needs {needed} pairs; raise `--seconds`, or leave it out"
    matters, size = math.log1p(threshold), abs(found.ratio)
    reach, room = width(found.plain) / 2, matters - size
    if size > matters:
        reach, room = width(found.alarm) / 2, size
    if reach**2 >= _MOST_TIMES * room**2:
        return f"the noise is too large to place it; take another `--threshold`, {_STEADIER}"
    times = max(2, math.ceil((reach / room) ** 2))
    quieter = ", or a quieter machine" if found.with_disturbed else ""
    return f"about {times} times the `--seconds` would settle it{quieter}"
