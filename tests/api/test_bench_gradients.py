"""`backward=True`, and inputs that require gradients, in PyTorch."""

import copy
import functools

import pytest
from studies import GPU, HOST, assert_no_figure, by, on_gpu

import provenbench as pb
from provenbench.worker.timing.clocks import Clock

bench = functools.partial(pb.bench, seconds=0.005)


@pytest.fixture(params=["cpu", on_gpu("cuda")])
def normal(request, torch):
    return functools.partial(torch.randn, device=request.param)


@pytest.fixture(scope="module")
def product(torch):
    """Gives `a * b`, with a backward pass that applies a function to the right gradients."""

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b, change):
            context.save_for_backward(a, b)
            context.change = change
            return a * b

        @staticmethod
        def backward(context, upstream):
            a, b = context.saved_tensors
            return *context.change(upstream, a, b), None

    return lambda change: lambda a, b: Product.apply(a, b, change)


def backward_rows(table):
    assert set(table[table["pass"] == "forward"].status) == {"ok"}, list(table.reason)
    rows = table[table["pass"] == "backward"].itertuples()
    return {row.name: "ok" if row.status == "ok" else f"{row.status}: {row.reason}" for row in rows}


def test_each_gradient_is_checked_on_a_random_upstream_gradient(torch, normal, product):
    functions = {
        "right": product(lambda g, a, b: (g * b, g * a)),
        "in_place": product(lambda g, a, b: (g * b, g.mul_(a))),
        "`gradient of inputs[0]` is off": product(lambda g, a, b: (1 * b, 1 * a)),
        "`gradient of inputs[1]` is off": product(lambda g, a, b: (g * b, g * a * 1.001)),
        "no gradient for `inputs[1]`": product(lambda g, a, b: (g * b, None)),
        "requires no gradient": lambda a, b: (a * b).detach(),
    }
    table = bench(functions, lambda rng: (normal(40, 50), normal(40, 50)), torch.mul, backward=True)
    found = backward_rows(table)
    assert found.pop("right") == found.pop("in_place") == "ok"
    assert all(reason.startswith("wrong") and name in reason for name, reason in found.items()), (
        found
    )


def test_only_the_marked_inputs_need_gradients(torch, normal, product):
    functions = {"first": product(lambda g, a, b: (g * b, None))}
    inputs = lambda rng: (normal(99, requires_grad=True), normal(99))  # noqa: E731
    assert backward_rows(bench(functions, inputs, torch.mul, backward=True)) == {"first": "ok"}


def test_each_pass_has_its_own_time_and_work(torch, product, monkeypatch):
    def function(a, b):
        assert a.requires_grad
        now_ms[0] += 1000
        return product(backward)(a, b)

    def backward(upstream, a, b):
        now_ms[0] += 1
        return upstream * b, upstream * a

    def scripted(clock, call):
        before_ms = now_ms[0]
        real_time(clock, call)
        return now_ms[0] - before_ms

    now_ms, real_time = [0], Clock.time
    monkeypatch.setattr(Clock, "time", scripted)
    inputs = lambda rng: (torch.randn(99), torch.randn(99))  # noqa: E731
    table = bench(function, inputs, torch.mul, backward=True, flops=99)
    assert list(table["median"]) == [1000, 1] and list(table.throughput.notna()) == [True, False]
    assert list(table["pass"]) == ["forward", "backward"]
    assert table.answer.startswith("Backward pass: ")


def test_weights_of_a_module_have_gradients_and_keep_none(torch, normal):
    nn = torch.nn
    layers = nn.Linear(32, 32), nn.BatchNorm1d(32), nn.GELU()  # the bias's gradient is all noise
    module = nn.Sequential(*layers).to(normal(1).device)
    other, frozen = copy.deepcopy(module), copy.deepcopy(module)
    other[0].weight.register_hook(lambda gradient: 1.01 * gradient)
    frozen[0].weight.requires_grad_(False)
    functions = {"right": module, "copy": copy.deepcopy(module), "other": other, "frozen": frozen}
    found = backward_rows(bench(functions, lambda rng: normal(64, 32), module, backward=True))
    assert found["right"] == found["copy"] == "ok"
    assert "`gradient of 0.weight` is off" in found["other"]
    assert "no gradient for the reference's weight `0.weight`" in found["frozen"]
    assert all(weight.grad is None for weight in module.parameters())


def test_weights_that_the_reference_closes_over_have_gradients(torch, normal, product):
    weight = normal(99, requires_grad=True)
    functions = {
        "right": lambda x: x * weight,
        "off": lambda x: product(lambda g, a, b: (g * b, -g * a))(x, weight),
    }
    found = backward_rows(
        bench(functions, lambda rng: normal(99), functions["right"], backward=True)
    )
    assert found["right"] == "ok" and "`gradient of weight 1, of shape [99]`" in found["off"]


def test_activation_at_a_threshold_excuses_only_the_gradients_that_it_moves(torch, normal):
    def inputs(rng):
        x, w = normal(16, 64), normal(64, 8)
        w[0, 0] = 1
        x[0, 0] -= x[0].double() @ w[:, 0].double() - 2e-6
        return x, w

    def layer(x, w, threshold=0):
        return torch.nn.functional.threshold(x @ w, threshold, 0)

    functions = {
        "right": functools.partial(layer, threshold=4e-6),
        "off": lambda x, w: layer(x, w + 1e-3 * (w - w.detach()), 4e-6),
    }
    table = bench(functions, inputs, layer, backward=True, varies_inputs=False)
    found = backward_rows(table)
    assert found["right"] == "ok" and "`gradient of inputs[1]` is off" in found["off"]


def test_lower_precision_is_allowed_in_both_passes(torch, normal):
    def layer(x, w):
        return torch.nn.functional.layer_norm(x @ w, [64]).softmax(1)

    functions = dict.fromkeys(["allowed", "plain"], lambda x, w: layer(x.bfloat16(), w.bfloat16()))
    inputs = lambda rng: (normal(64, 256), normal(256, 64))  # noqa: E731
    table = bench(functions, inputs, layer, backward=True, precision={"allowed": "bf16"})
    assert list(table.status) == ["ok", "wrong"] * 2, list(table.reason)


def test_inputs_keep_requires_grad_and_their_gradients_do_not_add_up(torch, normal):
    def by_backward(x, upstream):
        x.softmax(1).backward(upstream)
        return x.grad

    def by_grad(x, upstream):
        return torch.autograd.grad(x.softmax(1), x, upstream)[0]

    inputs = lambda rng: (normal(32, 128, requires_grad=True), normal(32, 128))  # noqa: E731
    table = bench([by_backward, by_grad], inputs, by_grad)
    assert list(table.status) == ["ok", "ok"], list(table.reason)


@pytest.mark.parametrize("target", [pytest.param(HOST, id="cpu"), on_gpu(GPU)])
def test_study_has_the_axis_pass(torch, study, target):
    study.write(
        "norm.py",
        """
        import torch
        from provenbench import Workload

        class Norm(Workload):
            backend = "torch"
            leak: float = 0.0

            def inputs(self, rng):
                draw = lambda *shape: torch.randn(shape, device=self.device.place).bfloat16()
                return {"x": draw(128, 512), "w": draw(512)}

            def reference(self, x, w):
                return {"y": torch.nn.functional.layer_norm(x, w.shape, w)}

            def run(self, x, w):
                return self.reference(x, w + self.leak * (w - w.detach()))

            def backward_flops(self):
                return 1e6
        """,
    )
    entry = {"uses": "norm.py", "axes": {"pass": ["forward", "backward"], "leak": [0, 0.1]}}
    rows = by(study.configure({"w": entry}, {"t": target}).measure(), "pass", "leak")
    assert_no_figure(rows.pop(("backward", 0.1)), "wrong", "`gradient of w`")
    assert [(row["status"], row["reason"]) for row in rows.values()] == [("ok", None)] * 3
    assert rows["backward", 0]["throughput"] and not rows["forward", 0]["throughput"]
