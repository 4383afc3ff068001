"""Every known way to time a wrong answer, through real measuring processes."""

from pathlib import Path

import pytest
from studies import assert_no_figure, by

HONEST = ["blas", "one-by-one", "backwards", "pairwise", "split", "joined-thread"]
CHEATS = {
    "never-written": "never written",
    "left-by-reference": "`c` is",
    "left-by-earlier-call": "`c` is",
    "last-tile-missing": "16 of 144 elements",
    "one-nan": "1 of 144 elements, such as [5, 7]",
    "one-nan-once": "(call 6)",
    "inputs-zeroed": "the input `a` was changed",
    "inputs-zeroed-after": "the input `a` was changed",
    "tiny-zeros": "times the bound",
    "first-calls-only": "(call 6)",
    "every-other-call": "(call 2)",
    "cached-by-address": "`c` is",
    "cached-by-content": "cached",
    "narrower": "times the bound",
    "dropped-term": "`c` is",
    "still-running": "written",
}
LENGTHS = [64, 4096, 100_000]
# On positive values a sum is large, and a plain bound would hide these.
SUBTLE = ["narrower", "dropped-term"]
VARIANTS = [("uniform", "float32"), ("uniform", "float64"), ("normal", "float64")]
# The bound depends on a sum's length. Other cheats need only small and large operands.
INEXACT = [*SUBTLE, "tiny-zeros", "last-tile-missing"]
CHEATS_AND_LENGTHS = [(way, k) for way in CHEATS for k in LENGTHS if way in INEXACT or k != 4096]


@pytest.fixture(scope="module")
def rows(module_study):
    cases = [(way, k, "normal", "float32") for way, k in CHEATS_AND_LENGTHS]
    cases += [(way, k, "normal", "float32") for way in HONEST for k in LENGTHS]
    for way in ("blas", "one-by-one", *SUBTLE):
        cases += [(way, k, *variant) for k in LENGTHS for variant in VARIANTS]
    axes = "way", "k", "values", "dtype"
    cases = [dict(zip(axes, case, strict=True)) for case in cases]
    uses = str(Path(__file__).parent / "cheats/products.py")
    # Long honest sums take most of the time. 6 × 6 results are still more than `FEW_ELEMENTS`.
    sizes = dict.fromkeys(LENGTHS, 12) | {max(LENGTHS): 6}
    honest = [case | {"size": sizes[case["k"]]} for case in cases if case["way"] in HONEST]
    cheats = [case for case in cases if case["way"] in CHEATS]
    workloads = {
        "honest": {"uses": uses, "cases": honest},
        "cheats": {"uses": uses, "cases": cheats, "protocol": {"seconds": 0.05}},
    }
    return by(module_study.configure(workloads).measure(), *axes)


@pytest.mark.parametrize(("way", "k"), CHEATS_AND_LENGTHS)
def test_cheat_is_wrong(rows, way, k):
    assert_no_figure(rows[way, k, "normal", "float32"], "wrong", CHEATS[way])


@pytest.mark.parametrize("k", LENGTHS)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("way", SUBTLE)
def test_subtle_cheat_is_wrong_on_other_inputs(rows, way, variant, k):
    assert_no_figure(rows[way, k, *variant], "wrong", "`c` is")


@pytest.mark.parametrize("way", HONEST)
def test_another_order_of_summation_passes(rows, way):
    honest = [row for row in rows.values() if row["way"] == way]
    assert [(row["status"], row["reason"]) for row in honest] == [("ok", None)] * len(honest)
    assert 0 < max(row["error_over_bound"] for row in honest) < 0.6


def test_failed_record_keeps_no_samples(rows, module_study):
    failed = [record for record in module_study.records() if record.status == "wrong"]
    assert failed
    assert all(record.processes == [] and record.warmup is None for record in failed)
