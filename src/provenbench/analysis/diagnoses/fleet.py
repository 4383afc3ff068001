"""Findings of `checkup` in a study: the devices that are faulty, or slower than their like."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.checkup.health import checks_of
from provenbench.analysis.checkup.results import check_results
from provenbench.analysis.diagnoses.finding import Finding, listed
from provenbench.analysis.points import Point, grouped

_NEXT_EXPERIMENTS = {
    "faulty": "Take it out of service, and send the vendor a bundle from `checkup --output`.",
    "slow": "Repeat it with `run --force`; then check its cooling, power limit, clocks and slot.",
}


def unsound_devices(points: Sequence[Point]) -> Iterator[Finding]:
    """Name each target whose checkup is `faulty` or `slow`. Like devices count as its twins."""
    checks = [c for c in checks_of(check_results(points)) if c.status in _NEXT_EXPERIMENTS]
    for (target, status), found in grouped(
        checks, lambda c: (c.result and c.result.target, c.status)
    ).items():
        first, others = found[0], listed([f"`{check.name}`" for check in found[1:]] or [""])
        yield Finding(
            status,
            list(dict.fromkeys(check.result.point for check in found if check.result)),
            f"{target}, with {first.device}, is {status} in `{first.name}`: {first.reason}."
            + (f" It is also {status} in {others}." if others else ""),
            _NEXT_EXPERIMENTS[status],
        )
