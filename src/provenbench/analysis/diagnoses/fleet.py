"""Findings of `checkup` in a study: the devices that are faulty, or slower than their like."""

from collections.abc import Iterator, Sequence

from provenbench.analysis.checkup.health import checks_of, health_of
from provenbench.analysis.checkup.results import CheckResult
from provenbench.analysis.diagnoses.finding import Finding, listed
from provenbench.analysis.points import grouped

_NEXT_EXPERIMENTS = {
    "faulty": "Take it out of service, and send the vendor a bundle from `checkup --output`.",
    "slow": "Check it again; then look at its cooling, power limit, clocks and slot.",
    "inconclusive": "Stop any other work there, and check it again.",
}


def unsound_devices(results: Sequence[CheckResult]) -> Iterator[Finding]:
    """Name each target whose checkup is not `healthy`. Like devices count as its twins."""
    for device, checks in grouped(checks_of(results, by_target=True), lambda c: c.device).items():
        if (health := health_of(checks)) == "healthy":
            continue
        first, *others = found = [check for check in checks if check.status == health] or checks
        also = f" The same goes for {listed([f'`{c.name}`' for c in others])}." if others else ""
        yield Finding(
            health,
            list(dict.fromkeys(check.result.point for check in found if check.result)),
            f"{device} is {health} in `{first.name}`: {first.reason}.{also}",
            _NEXT_EXPERIMENTS[health],
        )
