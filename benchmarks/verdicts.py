"""How often `compare` raises a false alarm or misses a slowdown, on simulated sweeps."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from provenbench.analysis.intervals import Measured, unpaired_estimate
from provenbench.analysis.verdict import judge
from provenbench.model.medians import known_within

Noise = Callable[[Generator], NDArray[np.float64]]
NOISES: dict[str, Noise] = {
    "2% normal": lambda rng: 1 + 0.02 * rng.standard_normal(15),
    "2% skewed (exponential)": lambda rng: 1 + 0.02 * rng.standard_exponential(15),
    "2%, and 1 in 20 slowed by 20 to 100%": lambda rng: (
        (1 + 0.02 * rng.standard_normal(15))
        * np.where(rng.random(15) < 0.05, rng.uniform(1.2, 2, 15), 1)
    ),
}


def sweep(noise: Noise, rng: Generator, factor: float) -> list[float]:
    """One case's processes, under the default protocol's stopping rule."""
    drawn: list[float] = (factor * noise(rng)).tolist()
    return next(drawn[:n] for n in range(6, 16) if n == 15 or known_within(drawn[:n], 0.025))


def rates(noise: Noise, cases: int, comparisons: int, drift: float = 0) -> tuple[float, float]:
    """The share of equal comparisons with any alarm; and of 10% slowdowns that were found."""
    rng = np.random.default_rng(0)

    def verdicts(factor: float, count: int) -> NDArray[np.str_]:
        sides = ((sweep(noise, rng, 1), sweep(noise, rng, factor)) for _ in range(count))
        measured = ((Measured(row_medians=a), Measured(row_medians=b)) for a, b in sides)
        estimates = (unpaired_estimate(a, b, comparisons=cases, drift=drift) for a, b in measured)
        return np.array([judge(estimate, "lower").verdict for estimate in estimates])

    alarms = np.isin(verdicts(1, comparisons * cases), ("better", "worse")).reshape(-1, cases)
    return float(alarms.any(axis=1).mean()), float((verdicts(1.1, 2000) == "worse").mean())


if __name__ == "__main__":
    print(
        "| noise | cases | false alarms | found | found, control 4% apart |\n" + "| --- " * 5 + "|"
    )
    for name, noise in NOISES.items():
        for cases in (1, 12, 50):
            alarms, found = rates(noise, cases, 1000)
            drifted = rates(noise, cases, 1, drift=0.04)[1]
            print(f"| {name} | {cases} | {alarms:.1%} | {found:.1%} | {drifted:.1%} |")
