import math

import numpy as np
import pytest
from invented import Inventor

from provenbench.analysis.compare.rankings import Reproduced, compared_axes, rankings_along
from provenbench.analysis.points import points_of
from provenbench.analysis.verdict import Ratio


@pytest.fixture
def made(real_record):
    return Inventor(real_record)


def ranking(made, axis="variant"):
    (found,) = rankings_along(axis, points_of(made.entries))
    return found


@pytest.mark.parametrize(
    ("axes", "targets", "compared"),
    [
        (["implementation", "shape"], "ab", ["implementation"]),
        (["layout", "candidate"], "a", ["candidate"]),
        (["Variant", "implementation"], "a", ["implementation", "Variant"]),
        (["layout"], "a", ["layout"]),
        (["layout"], "ab", []),
        (["file"], "a", []),
    ],
)
def test_which_axes_are_compared(made, axes, targets, compared):
    for target in targets:
        for one in "xy":
            for other in "xy"[: len(axes)]:
                made.add(target, "w", 1, **dict(zip(axes, (one, other), strict=False)))
    assert compared_axes(points_of(made.entries)) == compared


def test_cases_of_unequal_work_are_not_ranked(made):
    for flops in (1, 2):
        made.add("a", "w", flops, about={"flops": flops}, layout=f"l{flops}")
    assert compared_axes(points_of(made.entries)) == []


def test_speed_ups_and_their_mean_read_the_same_both_ways(made):
    for n, ms in ((1, 2), (2, 8)):
        made.add("a", "w", [0.99 * ms, ms, 1.01 * ms], variant="old", n=n)
        made.add("a", "w", [0.99, 1, 1.01], variant="new", n=n)
    (found,), (back,) = ranking(made).over("old"), ranking(made).over("new")
    assert [case.ratio.ratio for case in found.each] == pytest.approx([2, 8])
    assert found.mean.ci_low < 4 < found.mean.ci_high < 4.2 and found.mean.verdict == "better"
    assert back.mean[:3] == pytest.approx(found.mean.reversed()[:3])
    assert back.verdicts == {"worse": 2}


def test_a_case_with_no_interval_stays_out_of_the_mean(made):
    for n, ms in ((1, [2, 2.01, 2.02]), (2, [100])):
        made.add("a", "w", ms, variant="old", n=n)
        made.add("a", "w", [1, 1.01, 1.005], variant="new", n=n)
    (found,) = ranking(made).over("old")
    assert (found.averaged, found.mean.ratio) == (1, pytest.approx(2))
    assert found.verdicts == {"better": 1, "inconclusive": 1}
    for variant in ("old", "new"):
        made.add("a", "w", [1], variant=variant, n=3)
    assert ranking(made).over("old")[0].mean == Ratio(verdict="inconclusive")


def test_the_means_interval_holds_when_every_case_errs_the_same_way(made):
    rng, trials = np.random.default_rng(1), 200
    for trial in range(trials):
        for variant in ("old", "new"):
            noise = np.exp(0.1 * rng.standard_normal(6))  # each process's, in all its cases
            for n in range(4):
                made.add(f"t{trial}", "w", list(noise), variant=variant, n=n)
    means = [r.over("old")[0].mean for r in rankings_along("variant", points_of(made.entries))]
    assert sum(not mean.ci_low <= 1 <= mean.ci_high for mean in means) <= 0.08 * trials


def test_the_best_must_beat_a_noisy_third_too(made):
    made.add("a", "w", 1, variant="best")
    made.add("a", "w", 1.5, variant="second")
    made.add("a", "w", [0.3, 2, 9], variant="noisy")
    lead = ranking(made).lead()
    assert (lead.comparator, lead.baseline, lead.mean.verdict) == ("best", "noisy", "inconclusive")


FASTER, LEVEL = Ratio(2, 1.9, 2.1, "better"), Ratio(1.04, 1.03, 1.045, "same")


@pytest.mark.parametrize(
    ("published", "here", "outcome"),
    [
        (FASTER, Ratio(2.2, 2.05, 2.4, "better"), "held"),
        (Ratio(2, 2, 2, "better"), Ratio(2.05, 2.05, 2.05, "better"), "held"),
        (FASTER, Ratio(1.2, 1.1, 1.3, "better"), "held in direction only"),
        (FASTER, Ratio(1.0, 0.8, 1.3, "inconclusive"), "did not hold"),
        (FASTER, Ratio(0.5, 0.4, 0.6, "worse"), "did not hold"),
        (FASTER, Ratio(1.5, 0.9, 2.5, "inconclusive"), "inconclusive"),
        (FASTER, Ratio(0.1, verdict="inconclusive"), "inconclusive"),
        (FASTER, Ratio(), "not measured"),
        (LEVEL, Ratio(0.96, 0.955, 0.97, "same"), "held"),
        (LEVEL, Ratio(1.06, 1.04, 1.08, "better"), "inconclusive"),
        (LEVEL, FASTER, "did not hold"),
        (Ratio(2, 0.5, math.inf, "inconclusive"), FASTER, "no claim"),
    ],
)
def test_whether_a_comparison_held(published, here, outcome):
    assert Reproduced(None, "b", "a", None, published, here).outcome == outcome


def test_a_mean_of_other_cases_does_not_reproduce_the_published_one(made, real_record):
    here = Inventor(real_record)
    for own, sizes in ((made, (1, 2, 3)), (here, (1, 2))):
        for n in sizes:
            own.add("a", "w", 2, variant="old", n=n)
            own.add("a", "w", 1, variant="new", n=n)
    outcomes = [item.outcome for item in ranking(made).reproduced_in(ranking(here))]
    assert outcomes == ["held", "held", "not measured", "not measured"]
