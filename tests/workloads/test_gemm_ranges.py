"""FP32 products that are right on ordinary inputs, and wrong somewhere in the type's range."""

import pytest
from studies import assert_no_figure, by, passed

FAULTY = """
    import numpy as np
    from provenbench.workloads.gemm.workload import Gemm

    def fp16_parts(x):
        scale = 2.0 ** (15 - np.frexp(np.nan_to_num(abs(x)).max(axis=1, keepdims=True))[1])
        high = (x * scale).astype("f2")
        return (high + (x * scale - high).astype("f2").astype("f8")) / scale

    def tf32(x):
        return (x.view("u4") + 0x1000 & 0xFFFFE000).view("f4")

    def truncated(x):
        return (x.view("u4") & 0xFFFFE000).view("f4")

    def is_wide(x):
        return abs(x).max() > 2**30 or not np.isfinite(x).all()

    def parts_unless_wide(a, b):
        return a @ b.T if is_wide(a) or is_wide(b) else fp16_parts(a) @ fp16_parts(b).T

    def with_b(change):
        return lambda a, b: a @ change(b).T if np.isfinite(b).all() else a @ b.T

    def flushing(a, b):
        terms = a[:, None] * b
        low = terms - tf32(terms)
        return np.where(abs(low) < 2.0**-126, tf32(terms), terms).sum(axis=2)

    PRODUCTS = {
        "honest": lambda a, b: a @ b.T,
        "fp16-parts": lambda a, b: fp16_parts(a) @ fp16_parts(b).T,
        "lax-detection": parts_unless_wide,
        "rounds-up": lambda a, b: (tf32(a) + (a - tf32(a))) @ b.T,
        "short-low": with_b(lambda b: truncated(b) + truncated(b - truncated(b))),
        "short-low-of-a": lambda a, b: (truncated(a) + truncated(a - truncated(a))) @ b.T,
        "late-unscaling": lambda a, b: a @ b.T * 2**20 / 2**20,
        "flushing": flushing,
        "finite": lambda a, b: np.nan_to_num(a @ b.T, nan=np.nan),
    }

    class Faulty(Gemm):
        fault: str = "honest"

        def run(self, a, b, c):
            with np.errstate(all="ignore"):
                c[:] = PRODUCTS[self.fault](a, b)

    class Looser(Faulty):
        def tolerance(self):
            return 1e-3
"""
CAUGHT_BY = {
    "fp16-parts": "a wide range within each row",
    "lax-detection": "columns scaled up in A and down in B",
    "rounds-up": "A near overflow and B near underflow",
    "short-low": "A near overflow and B near underflow",
    "short-low-of-a": "A near underflow and B near overflow",
    "late-unscaling": "sums near overflow",
    "flushing": "sums near underflow",
    "finite": "infinities and NaN",
}


def test_each_trial_catches_a_fault_that_the_earlier_ones_pass(study):
    study.write("faulty.py", FAULTY)
    axes = {"shape": "40x30x100", "implementation": "numpy", "fault": ["honest", *CAUGHT_BY]}
    rows = by(study.configure({"m": {"uses": "faulty.py:Faulty", "axes": axes}}).measure(), "fault")
    passed([rows["honest"]])
    for fault, holding in CAUGHT_BY.items():
        assert_no_figure(rows[fault], "wrong", f"on inputs with {holding}, `c`")


@pytest.mark.parametrize(
    ("name", "fault", "shapes"),
    [("Faulty", "honest", ["1x1x1", "1x2x3", "1x33x50000"]), ("Looser", "fp16-parts", ["9x9x9"])],
)
def test_few_sums_and_a_declared_tolerance_pass(study, name, fault, shapes):
    study.write("faulty.py", FAULTY)
    axes = {"shape": shapes, "implementation": "numpy", "fault": fault}
    passed(study.configure({"m": {"uses": f"faulty.py:{name}", "axes": axes}}).measure())
