"""The error rates of `compare --measure` and `history --changes`, on simulated processes."""

import bisect
import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.analysis.change_points import steps_in
from provenbench.analysis.compare.process_pairs import Pairs, ProcessPair, estimate
from provenbench.analysis.compare.ratios import THRESHOLD, is_sure, judge_estimate

Noise = Callable[[Generator, int], NDArray[np.float64]]
PAIR_NOISES: dict[str, Noise] = {
    "2% normal": lambda rng, n: 0.02 * rng.standard_normal(n),
    "10% normal": lambda rng, n: 0.1 * rng.standard_normal(n),
    "2%, and 1 in 3 slowed by 20 to 100%": lambda rng, n: (
        0.02 * rng.standard_normal(n) + (rng.random(n) < 1 / 3) * rng.uniform(0.18, 0.69, n)
    ),
}
"""The logarithms of processes' times."""


def verdict(noise: Noise, rng: Generator, ratio: float, threshold: float, most: int) -> str:
    """Look after every pair, as often as `--measure` ever does, and stop once it is sure."""
    pairs: list[ProcessPair] = []
    for log in (math.log(ratio) + noise(rng, most) - noise(rng, most)).tolist():
        bisect.insort(pairs, ProcessPair(log))
        found = estimate(Pairs(pairs, may_stop=True), cases=1, of_medians=math.nan)  # undisturbed
        if is_sure(found, threshold):
            break
    return judge_estimate(found, "lower", threshold).verdict


def share(
    wanted: set[str], noise: Noise, ratio: float, threshold: float, trials: int, most: int = 300
) -> float:
    rng = np.random.default_rng(0)
    return (
        sum(verdict(noise, rng, ratio, threshold, most) in wanted for _ in range(trials)) / trials
    )


def step_rates(processes: int, trials: int, threshold: float = THRESHOLD) -> list[float]:
    """Return the shares of 8% steps placed exactly and within one commit, and of false steps.

    Each of 100 commits has the median of so many processes, each with 2% of noise.
    """
    rng, counts = np.random.default_rng(0), np.zeros(3)

    def places(levels: NDArray[np.float64]) -> list[int]:
        noise = np.median(1 + 0.02 * rng.standard_normal((processes, 100)), axis=0)
        return [step.place for step in steps_in((levels * noise).tolist(), threshold)]

    for place in rng.integers(5, 96, trials):
        found = places(np.where(np.arange(100) < place, 1, 1.08))
        is_near = len(found) == 1 and abs(found[0] - place) <= 1
        counts += found == [place], is_near, bool(places(np.ones(100)))
    return list(counts / trials)


if __name__ == "__main__":
    alarm = {"better", "worse"}
    print("noise; false alarms at 2%; at 0%; equal called same; 4% called worse")
    for name, noise in PAIR_NOISES.items():
        asked = (alarm, 1, 0.02), (alarm, 1, 0), ({"same"}, 1, 0.02), ({"worse"}, 1.04, 0.02)
        print(name, *(f"{share(w, noise, r, t, 2000):.2%}" for w, r, t in asked), sep="; ")
    print("processes a commit; threshold; placed exactly; within one commit; false steps")
    for processes in (1, 6):
        for threshold in (0.02, THRESHOLD):
            rates = (f"{rate:.1%}" for rate in step_rates(processes, 4000, threshold))
            print(processes, threshold, *rates, sep="; ")
