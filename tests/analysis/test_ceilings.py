import pytest
from invented import Inventor

from provenbench.analysis.efficiency import shares_of
from provenbench.analysis.points import points_of

GFLOPS = {"fp32": 60, "fp64": 30, "matrix-fp16": 900, "matrix-tf32": 450, "matrix-fp64": 64}
MATRIX = {"units": "matrix"}


@pytest.mark.parametrize(
    ("kind", "details", "expected"),
    [
        ("float32", {}, [("fp32", 30 / 60)]),
        ("float16", {"arithmetic": "fp32"}, [("fp32", 30 / 60)]),
        ("float32", MATRIX | {"arithmetic": "matrix-tf32"}, [("matrix-tf32", 30 / 450)]),
        (
            "float32",
            MATRIX | {"arithmetic": "matrix-fp16", "products": "3"},
            [("matrix-fp16", 90 / 900)],
        ),
        ("float64", MATRIX, [("matrix-fp64", 30 / 64)]),
        ("float32", MATRIX, []),  # an older record, which does not say in which format
        ("uint16", MATRIX | {"arithmetic": "matrix-bf16"}, []),  # not probed
        ("float32", {"arithmetic": "fp32", "products": "many"}, []),
    ],
)
def test_share_is_of_the_units_that_did_the_work(real_record, kind, details, expected):
    made = Inventor(real_record)
    for name, rate in GFLOPS.items():
        made.add("t", "p", [1], about={"flops": rate * 1e6, "details": {"ceiling": name}}, n=name)
    made.add("t", "m", [1], about={"flops": 30e6, "types": [kind], "details": details})
    shares = shares_of(points_of(made.evidence.today))
    assert [(s.ceiling.ceiling, s.share) for s in shares] == [
        (name, pytest.approx(share)) for name, share in expected
    ]
