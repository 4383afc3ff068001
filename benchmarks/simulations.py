"""The error rates of `compare --measure` and `history --changes`, on simulated processes."""

import functools
import itertools
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.analysis.change_points import shifts_in
from provenbench.analysis.intervals import Estimate, Measured, paired_estimate
from provenbench.analysis.verdict import THRESHOLD, is_settled, judge
from provenbench.records.record import Process

Noise = Callable[[Generator, int], NDArray[np.float64]]
"""Draws the logarithms of so many processes' times."""


def normal(sd_of_a_pair: float) -> Noise:
    return lambda rng, n: sd_of_a_pair / math.sqrt(2) * rng.standard_normal(n)


def two_speeds(ratio: float) -> Noise:
    return lambda rng, n: normal(0.003)(rng, n) + math.log(ratio) * rng.integers(2, size=n)


NOISES: dict[str, Noise] = {
    "0.3% normal": normal(0.003),
    "1% normal": normal(0.01),
    "3% normal": normal(0.03),
    "10% normal": normal(0.1),
    "skewed (exponential, 2%)": lambda rng, n: 0.02 * rng.standard_exponential(n),
    "heavy-tailed (Cauchy, 0.5%)": lambda rng, n: 0.005 * rng.standard_cauchy(n).clip(-400, 400),
    "two speeds, 4% apart": two_speeds(1.04),
    "two speeds, 20% apart": two_speeds(1.2),
    "two speeds, 2× apart": two_speeds(2),
    "a timer with steps of 10%": lambda rng, n: np.log(np.round(rng.normal(10.5, 0.1, n))),
    "1%, and 1 in 3 slowed by 20 to 100%": lambda rng, n: (
        normal(0.01)(rng, n) + (rng.random(n) < 1 / 3) * rng.uniform(0.18, 0.69, n)
    ),
}


class Trials(NamedTuple):
    verdicts: list[str]
    pairs: list[int]

    @property
    def median_pairs(self) -> float:
        return statistics.median(self.pairs)

    def share(self, *verdicts: str) -> float:
        return sum(map(self.verdicts.count, verdicts)) / len(self.verdicts)


def looks(
    times: list[list[float]], rng: Generator, comparisons: int, disturbed: float
) -> Iterator[Estimate]:
    """Yield the estimate after each pair. In a share of the pairs, one process is `disturbed`."""
    sides: tuple[list[Process], ...] = [], []
    for number, pair in enumerate(times):
        waiting = rng.integers(2) if rng.random() < disturbed else None
        for side, ms in enumerate(pair):
            lost = rng.uniform(0.05, 0.5) if side == waiting else 0
            samples = {"time": [ms / (1 - lost)]}
            sides[side].append(
                Process(samples=samples, round=number, lost={"cpu": lost}, disturbed=lost > 0)
            )
        a, b = map(Measured, sides)
        if estimate := paired_estimate(a, b, comparisons=comparisons, may_stop=True):
            yield estimate


def simulate(
    noise: Noise,
    ratio: float,
    thresholds: Sequence[float],
    trials: int,
    *,
    comparisons: int = 1,
    disturbed: float = 0,
    most_pairs: int = 40,
) -> list[Trials]:
    """Look after every pair, as `--measure` does, until each threshold's verdict is settled."""
    rng, results = np.random.default_rng(0), [Trials([], []) for _ in thresholds]
    for _ in range(trials):
        times = np.exp([noise(rng, most_pairs), math.log(ratio) + noise(rng, most_pairs)])
        copies = itertools.tee(looks(times.T.tolist(), rng, comparisons, disturbed), len(results))
        for threshold, result, estimates in zip(thresholds, results, copies, strict=True):
            for pairs, estimate in enumerate(estimates, 1):
                if is_settled(estimate, threshold) or pairs == most_pairs:
                    result.verdicts.append(judge(estimate, "lower", threshold).verdict)
                    result.pairs.append(pairs)
                    break
    return results


def print_verdict_rates(trials: int) -> None:
    print("noise; false alarms at 2%; at 5%; at 0%; equal same; 4% worse; 4% same")
    for name, noise in NOISES.items():
        equal = simulate(noise, 1, [0.02, 0.05, 0], trials)
        (slower,) = simulate(noise, 1.04, [0.02], trials)
        alarms = (f"{result.share('better', 'worse'):.1%}" for result in equal)
        right = (
            f"{result.share(verdict):.0%} ({result.median_pairs:.0f})"
            for result, verdict in ((equal[0], "same"), (slower, "worse"))
        )
        print(name, *alarms, *right, f"{slower.share('same'):.1%}", sep="; ", flush=True)


def print_pairs_needed() -> None:
    print("comparisons; disturbed; median pairs at 0.5% of noise for a ratio of 1; 1.04; 2; 400")
    for comparisons, disturbed in (1, 0), (1, 1 / 3), (50, 0), (1000, 0):
        run = functools.partial(simulate, comparisons=comparisons, disturbed=disturbed)
        results = (run(normal(0.005), ratio, [0.02], 100)[0] for ratio in (1, 1.04, 2, 400))
        print(comparisons, f"{disturbed:.0%}", *(r.median_pairs for r in results), sep="; ")


def step_rates(processes: int, trials: int, threshold: float = THRESHOLD) -> list[float]:
    """Return the shares of 8% steps placed exactly and within one commit, and of false steps.

    Each of 100 commits has the median of so many processes, each with 2% of noise.
    """
    rng, counts = np.random.default_rng(0), np.zeros(3)

    def places(levels: NDArray[np.float64]) -> list[int]:
        noise = np.median(1 + 0.02 * rng.standard_normal((processes, 100)), axis=0)
        return [shift.after for shift in shifts_in((levels * noise).tolist(), threshold)]

    for place in rng.integers(5, 96, trials):
        found = places(np.where(np.arange(100) < place, 1, 1.08))
        is_near = len(found) == 1 and abs(found[0] - place) <= 1
        counts += found == [place], is_near, bool(places(np.ones(100)))
    return list(counts / trials)


def drift_rates(commits: int, noise: float, trials: int) -> list[float]:
    """Return the shares of drifts that are found, and of flat series with a false drift or step.

    A drift is of 1% a commit, and counts as found if it is the series' only change.
    """
    rng, counts = np.random.default_rng(0), np.zeros(3)

    def kinds(growth: float) -> list[str]:
        values = growth ** np.arange(commits) * (1 + noise * rng.standard_normal(commits))
        return [shift.kind for shift in shifts_in(values.tolist(), THRESHOLD)]

    for _ in range(trials):
        flat = kinds(1)
        counts += kinds(1.01) == ["drift"], "drift" in flat, "step" in flat
    return list(counts / trials)


if __name__ == "__main__":
    print_pairs_needed()
    print_verdict_rates(int(sys.argv[1]) if sys.argv[1:] else 500)
    print("processes a commit; threshold; placed exactly; within one commit; false steps")
    for processes in (1, 6):
        for threshold in (0.02, THRESHOLD):
            rates = (f"{rate:.1%}" for rate in step_rates(processes, 4000, threshold))
            print(processes, threshold, *rates, sep="; ")
    print("commits; noise of a result; drifts found; false drifts; false steps")
    for commits in (5, 12, 30, 100):
        for noise in (0.01, 0.02):
            rates = (f"{rate:.1%}" for rate in drift_rates(commits, noise, 2000))
            print(commits, noise, *rates, sep="; ")
