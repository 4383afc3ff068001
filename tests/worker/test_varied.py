"""Every Python workload is tried on other signs and scales, where that is sound."""

import numpy as np
import pytest
from studies import assert_no_figure, by, passed

import provenbench as pb


def uniform(*shape):
    return lambda rng: (rng.random(shape, dtype=np.float32),)


def bench(function, inputs, reference, **options):
    table = pb.bench(function, inputs, reference, seconds=0.001, **options)
    return table["status"][0], table["reason"][0]


@pytest.mark.parametrize(
    ("function", "reference", "purpose"),
    [
        (np.copy, lambda x: np.maximum(x, 0), "times 4 with mixed signs"),
        (lambda x: x.max(1, initial=0), lambda x: x.max(1), "times −1/16"),
        (np.sqrt, lambda x: np.sqrt(np.minimum(x, 1)), "times 4, "),
    ],
)
def test_shortcut_on_the_authors_inputs_is_wrong(function, reference, purpose):
    status, reason = bench(function, uniform(20, 50), reference)
    assert status == "wrong" and purpose in reason and "varies_inputs" in reason
    assert bench(function, uniform(20, 50), reference, varies_inputs=False)[0] == "ok"


def positive_definite(rng):
    factor = rng.random((12, 12), dtype=np.float32)
    return (factor @ factor.T + 12 * np.eye(12, dtype=np.float32),)


def refusing(x):
    assert x.min() >= 0
    return x.copy()


@pytest.mark.parametrize(
    ("function", "inputs", "reference"),
    [
        (lambda x: x[-1], lambda rng: (np.sort(rng.random(50)),), np.max),
        (
            lambda p: p,
            lambda rng: (rng.dirichlet(np.ones(20), 5),),
            lambda p: p / p.sum(1)[:, None],
        ),
        (np.trace, positive_definite, lambda a: np.abs(np.linalg.eigvalsh(a)).sum()),
        (lambda x: np.exp(np.log(x) / 2), uniform(100), np.sqrt),
        (lambda x: np.exp(np.exp(2 * x)), uniform(100), lambda x: np.exp(np.exp(2 * x))),
        (lambda x: np.sin((x * 1.1) ** 8), uniform(1000), lambda x: np.sin((x * 1.1) ** 8)),
        (refusing, uniform(100), np.abs),
    ],
    ids=["sorted", "normalised", "definite", "domain", "overflow", "ill-conditioned", "refusing"],
)
def test_unsound_variation_refuses_nothing(function, inputs, reference):
    assert bench(function, inputs, reference)[0] == "ok"


def test_sweep_varies_unless_the_workload_declines(study):
    study.write(
        "relu.py",
        """
        import numpy as np
        from provenbench import Workload

        class Copy(Workload):
            general: bool = True

            def inputs(self, rng):
                return {"x": rng.random(1000, dtype=np.float32)}

            def varies_inputs(self):
                return self.general

            def reference(self, x):
                return {"out": np.maximum(x, 0)}

            def run(self, x, out):
                out[:] = x
        """,
    )
    entry = {"uses": "relu.py", "axes": {"general": [True, False]}}
    rows = by(study.configure({"w": entry}).measure(), "general")
    assert_no_figure(rows[True], "wrong", "with mixed signs")
    passed([rows[False]])
