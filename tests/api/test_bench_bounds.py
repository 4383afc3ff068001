"""The bound from the reference's own error passes right code, and still refuses wrong code."""

import functools
import re

import numpy as np
import pytest
from studies import on_gpu

import provenbench as pb

bench = functools.partial(pb.bench, seconds=0.005)


@pytest.fixture(params=["cpu", on_gpu("cuda")])
def normal(request, torch):
    return functools.partial(torch.randn, device=request.param)


def reasons(table):
    return {
        r.name: "ok" if r.status == "ok" else f"{r.status}: {r.reason}" for r in table.itertuples()
    }


def assert_only_right_passes(table, **because):
    found = reasons(table)
    assert found.pop("right") == "ok"
    assert found.keys() == because.keys()
    for name, reason in found.items():
        assert reason.startswith("wrong") and because[name] in reason, reason


@pytest.mark.parametrize("order", [1, -1])
def test_bound_follows_the_output_and_not_the_first_input(order):
    def inputs(rng):
        return (rng.standard_normal(999).astype(np.float16), rng.standard_normal(999))[::order]

    functions = {
        "right": np.multiply,
        "off": lambda a, b: 1.001 * (a * b),
        "rounded": lambda a, b: (a * b).astype(np.float16).astype(np.float64),
    }
    table = bench(functions, inputs, np.multiply)
    assert_only_right_passes(table, off="bound of 2.8e-14", rounded="bound of 2.8e-14")


def cancelling(x):
    return (x + 300) - 300


def test_reference_that_errs_widens_the_bound_and_says_so():
    functions = {"right": cancelling, "off": lambda x: 1.01 * x, "tail": lambda x: np.r_[x[:-1], 9]}
    table = bench(functions, lambda rng: rng.standard_normal(999, np.float32), cancelling)
    assert_only_right_passes(table, off="times the bound", tail="1 of 999")
    table = bench(cancelling, lambda rng: rng.standard_normal(999, np.float32) / 9, cancelling)
    assert "the reference's own error widens the bound of `output`" in table.notes[0]


def test_no_reference_excuses_a_factor():
    def noisy(x):
        return (x + 128) - 128

    functions = {"right": noisy, "factor": lambda x: x * np.float16(1.05)}
    table = bench(functions, lambda rng: rng.standard_normal(9999).astype(np.float16), noisy)
    assert_only_right_passes(table, factor="times the reference as a whole")


@pytest.mark.parametrize(
    "reference", [lambda x: (x + 1e7) - 1e7, lambda x: x * np.random.default_rng().random(999)]
)
def test_unstable_reference_says_so_and_gives_no_time(reference):
    row = bench(reference, lambda rng: rng.standard_normal(999, np.float32), reference).iloc[0]
    assert row.status == "skipped" and "too unstable to judge by" in row.reason
    assert np.isnan(row["median"])


def test_reference_that_runs_only_in_fp64_keeps_the_least_bound():
    def reference(x):
        assert x.dtype == np.float64
        return cancelling(x)

    functions = {"right": np.copy, "cancelling": cancelling}
    table = bench(functions, lambda rng: rng.standard_normal(999, np.float32), reference)
    assert_only_right_passes(table, cancelling="bound of 7.6e-06")


@pytest.mark.parametrize(("distance", "status"), [(5e-5, "ok"), (5e-3, "wrong")])
def test_many_sums_may_fall_on_the_other_side_of_a_threshold_that_is_near(distance, status):
    """Adding 1,024 terms one after another can err by 5e-5, and not by 5e-3."""

    def inputs(rng):
        x = rng.standard_normal((2000, 1024), np.float32)
        x[:100, 0] -= x[:100].sum(1, dtype=float) - distance
        return x

    def below(x):
        return np.r_[np.full(100, -1), np.floor(x[100:].sum(1, dtype=float))].astype(np.float32)

    table = bench(below, inputs, lambda x: np.floor(x.sum(1)), varies_inputs=False)
    assert table.status[0] == status, table.reason[0]


@pytest.mark.parametrize("kind", [np.float32, np.int32])
def test_index_among_ties_must_hold_the_right_value_once(kind):
    def largest(x):
        return np.argsort(-x, 1, stable=True)[:, :8]

    functions = {
        "right": lambda x: np.argsort(x, 1, stable=True)[:, :-9:-1],
        "twice": lambda x: largest(x)[:, [0] * 8],
        "smallest": lambda x: largest(-x),
        "outside": lambda x: largest(x) - 200,
    }
    table = bench(functions, lambda rng: rng.integers(0, 4, (30, 200)).astype(kind), largest)
    assert_only_right_passes(table, twice="same index twice", smallest="exactly", outside="exactly")


def test_ties_in_a_mask_excuse_no_index():
    def inputs(rng):
        return (rng.random((30, 200)) < 0.5).astype(np.float32), rng.random((30, 200), np.float32)

    def best(mask, scores):
        return (mask * scores).argmax(1)

    table = bench({"right": best, "first": lambda mask, scores: mask.argmax(1)}, inputs, best)
    assert_only_right_passes(table, first="must match exactly")


def test_precision_and_tolerance_are_given_by_name():
    def both(x):
        return 2 * x, 3 * x

    def halves(x):
        return both(x.astype(np.float16))

    def second_off(x):
        return 2 * x, 3.001 * x

    functions = dict.fromkeys(["plain", "allowed", "by_type"], halves) | {"right": both}
    functions |= dict.fromkeys(["stated", "of_second", "of_first"], second_off)
    table = bench(
        functions | {"coarser": lambda x: (2.03 * x, 3 * x)},
        lambda rng: rng.standard_normal(999, np.float32),
        both,
        precision={"allowed": "FP16", "by_type": np.float16, "coarser": "fp16"},
        tolerance={
            "stated": 1e-3,
            "of_second": {"output[1]": 1e-3},
            "of_first": {"output[0]": 1e-3},
        },
    ).set_index("name")
    assert set(table.index[table.status == "wrong"]) == {"plain", "of_first", "coarser"}
    assert "as exact as tf32, which `precision` can allow" in table.reason["plain"]
    assert table.notes["allowed"] == "it is allowed the error of fp16"


def test_plain_attention_in_bfloat16(torch, normal):
    def attention(q, k, v):
        return (q @ k.mT / 8).softmax(-1) @ v

    functions = {
        "right": attention,
        "factor": lambda *x: 1.05 * attention(*x),
        "short": lambda q, k, v: attention(q, k[:, :-8], v[:, :-8]),
    }
    table = bench(functions, lambda rng: [normal(2, 512, 64).bfloat16() for _ in "qkv"], attention)
    assert_only_right_passes(table, factor="`output`", short="`output`")


@pytest.mark.parametrize("tolerance", [None, 0.02])
def test_shortcut_for_positive_inputs_is_wrong_in_bfloat16(torch, normal, tolerance):
    functions = {"right": lambda a, b: (a @ b).relu(), "no_relu": torch.mm}
    inputs = lambda rng: [normal(96, 96).abs().bfloat16() for _ in "ab"]  # noqa: E731
    table = bench(functions, inputs, functions["right"], tolerance=tolerance)
    assert_only_right_passes(table, no_relu="with mixed signs")


def test_fp32_output_of_bfloat16_inputs_is_as_exact_as_the_reference(torch, normal):
    functions = {"right": lambda x: x.float().sum(1), "rounded": lambda x: x.sum(1).float()}
    inputs = lambda rng: normal(99, 200).bfloat16()  # noqa: E731
    assert_only_right_passes(bench(functions, inputs, functions["right"]), rounded="as exact as")
    assert set(bench(functions, inputs, lambda x: x.sum(1)).status) == {"ok"}


def test_step_that_the_reference_takes_in_fp32_is_part_of_its_error(torch, normal):
    def turned(x, dtype):
        angles = torch.arange(len(x), dtype=dtype, device=x.device) * 0.7391
        return x * angles.cos().to(x.dtype)

    functions = {
        "right": lambda x: turned(x, torch.float64),
        "off": lambda x: turned(x, torch.half),
    }
    table = bench(functions, lambda rng: normal(2048), lambda x: turned(x, torch.float32))
    assert_only_right_passes(table, off="times the bound")


def test_small_values_that_the_reference_loses_are_excused(torch, normal):
    gelu = torch.nn.functional.gelu
    assert_only_right_passes(bench({"right": gelu}, lambda rng: 4 * normal(64, 256), gelu))


def test_top_k_of_computed_scores_in_bfloat16(torch, normal):
    def route(x, weight):
        return (x @ weight).topk(4).indices

    functions = {
        "right": lambda x, w: (x @ w).sort(descending=True, stable=True).indices[:, :4],
        "shifted": lambda x, w: (x @ w).topk(5).indices[:, 1:],
    }
    inputs = lambda rng: (normal(256, 128).bfloat16(), normal(128, 64).bfloat16())  # noqa: E731
    assert_only_right_passes(bench(functions, inputs, route), shifted="must match exactly")


def test_module_is_a_reference_with_its_weights_and_buffers(torch, normal):
    nn, device = torch.nn, normal(1).device
    module = nn.Sequential(nn.Linear(32, 32), nn.BatchNorm1d(32)).to(device)
    linear, norm = module
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}

    def normalised(x, *statistics):
        return nn.functional.batch_norm(linear(x), *statistics, norm.weight, norm.bias, True)

    functions = {
        "right": module,
        "closure": lambda x: normalised(x, norm.running_mean, norm.running_var),
        "forgetful": lambda x: normalised(x, None, None),
    }
    found = reasons(table := bench(functions, lambda rng: normal(64, 32), module))
    assert (
        found["right"] == found["closure"] == "ok"
        and "`1.running_mean` is off" in found["forgetful"]
    )
    assert "`1.weight` is one value throughout" in table.notes[0]
    assert all(torch.equal(before[name], now) for name, now in module.state_dict().items())


def test_module_may_replace_its_buffer(torch):
    class Summing(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(99))

        def forward(self, x):
            self.total = self.total + x
            return 2 * self.total

    module = Summing()
    assert_only_right_passes(bench({"right": module}, lambda rng: torch.randn(99), module))
    assert bool((module.total == 1).all())


def test_module_keeps_nothing_that_its_run_in_fp64_cached(torch, normal):
    class Shifted(torch.nn.Module):
        shift = None

        def forward(self, x):
            if self.shift is None:
                self.shift = torch.arange(len(x)).to(x)
            return x + self.shift

    module = Shifted()
    assert_only_right_passes(bench({"right": module}, lambda rng: normal(99), module))
    assert module.shift.dtype == torch.float32


def test_reference_may_close_over_narrower_weights(torch, normal):
    weight = normal(32, 32)
    functions = {"right": lambda x: x @ weight, "transposed": lambda x: x @ weight.T}
    table = bench(functions, lambda rng: normal(64, 32), functions["right"])
    assert_only_right_passes(table, transposed="times the bound of")
    # The reference's error on these random weights may raise the least bound of FP32 a little.
    bound = re.search(r"bound of ([^:]+):", reasons(table)["transposed"])[1]
    assert 7.6e-6 <= float(bound) < 2e-5


@pytest.mark.gpu
def test_tf32_passes_only_where_the_reference_has_it_by_default(torch):
    functional, draw = torch.nn.functional, functools.partial(torch.randn, device="cuda")
    inputs = lambda rng: (draw(8, 64, 32, 32), draw(64, 64, 3, 3))  # noqa: E731
    row = bench(functional.conv2d, inputs, functional.conv2d).iloc[0]
    assert row.status == "ok" and "that of TF32" in row.notes

    def in_tf32(a, b):
        torch.backends.cuda.matmul.allow_tf32 = True
        return a @ b

    inputs = lambda rng: (draw(512, 512), draw(512, 512))  # noqa: E731
    table = bench({"right": torch.mm, "tf32": in_tf32}, inputs, torch.mm)
    assert_only_right_passes(table, tf32="as exact as tf32")


@pytest.mark.gpu
def test_varied_inputs_that_are_out_of_range_as_indices_leave_the_gpu_usable(torch):
    def looked_up(x, table):
        return table[(x * 100).long()]

    inputs = lambda rng: (torch.rand(999, device="cuda"), torch.randn(101, device="cuda"))  # noqa: E731
    assert_only_right_passes(bench({"right": looked_up}, inputs, looked_up))
