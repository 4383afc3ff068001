import numpy as np
import pandas as pd
import pytest

from provenbench.analysis.summary import statistics_of, unnested
from provenbench.model.medians import median_interval


def summarise(processes):
    """The statistics of one result, which stands between two others."""
    frame = statistics_of(unnested(pd.Series([[[100], [200]], processes, [[-5, 0]]])))
    return frame.drop(columns=["medians", "processes"]).loc[1].to_dict()


def test_figures_of_known_samples():
    processes = [[1, 2, 90], [3, 3, 3], [4], [5, 5], [6], [7, 8, 9]]
    assert summarise(processes) == pytest.approx(
        {
            "median": 4.5,
            "min": 1,
            "p95": np.percentile(np.concatenate(processes), 95),
            "se": np.std([2, 3, 4, 5, 6, 8], ddof=1) / 6**0.5,
            "ci_low": 2,
            "ci_high": 8,
        }
    )


def test_one_process_has_no_interval():
    figures = summarise([[1.0, 2.0, 3.0]])
    assert figures["median"] == 2 and np.isnan([figures["ci_low"], figures["se"]]).all()


@pytest.mark.parametrize(
    ("count", "ranks"), [(6, (1, 6)), (9, (2, 8)), (12, (3, 10)), (15, (4, 12))]
)
def test_interval_has_the_textbooks_ranks(count, ranks):
    assert median_interval(range(1, count + 1)) == ranks


@pytest.mark.parametrize("count", range(6, 16))
def test_interval_covers_the_median_of_skewed_noise(count):
    draws = np.random.default_rng(count).lognormal(0, 1, (4000, count))
    covered = [low <= 1 <= high for low, high in map(median_interval, draws)]
    assert np.mean(covered) >= 0.95
