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


@pytest.fixture(scope="module")
def rows(module_study):
    cases = [(way, "normal", "float32") for way in (*HONEST, *CHEATS)]
    cases += [(way, *variant) for way in (*HONEST[:3], *SUBTLE) for variant in VARIANTS]
    workload = {
        "uses": str(Path(__file__).parent / "cheats/products.py"),
        "cases": [dict(zip(("way", "values", "dtype"), case, strict=True)) for case in cases],
        "axes": {"k": LENGTHS},
    }
    module_study.configure({"product": workload}, protocol={"seconds": 0.05})
    return by(module_study.measure(), "way", "k", "values", "dtype")


@pytest.mark.parametrize("k", LENGTHS)
@pytest.mark.parametrize("way", CHEATS)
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
