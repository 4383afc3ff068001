"""`pb.bench` on PyTorch's tensors, on the CPU and on a GPU."""

import functools
import itertools

import pytest
from studies import on_gpu

import provenbench as pb
from provenbench.worker.gate.outputs import KeptArrays


@pytest.fixture(params=["cpu", on_gpu("cuda")])
def place(request):
    return request.param


@pytest.fixture
def bench(torch, place):
    def draw(rng):
        return (torch.randn(64, 300, device=place),)

    return functools.partial(pb.bench, inputs=draw, reference=lambda x: 2 * x, seconds=0.02)


def outcomes(table):
    return {
        row.name: row.status if row.status == "ok" else row.reason for row in table.itertuples()
    }


@pytest.mark.parametrize("kind", ["bfloat16", "float16", "float32", "float64"])
def test_bound_follows_the_type(torch, place, bench, kind):
    dtype, seen = getattr(torch, kind), set()

    def reference(x):
        seen.add((x.dtype, x.device.type))
        return x.softmax(1)

    functions = {
        "right": lambda x: x.softmax(1),
        "off": lambda x: x.softmax(1) * (1 + 600 * torch.finfo(dtype).eps) ** 0.5,
    }
    draw = lambda rng: torch.randn(64, 300, device=place).to(dtype)  # noqa: E731
    table = bench(functions, inputs=draw, reference=reference)
    assert list(table.status) == ["ok", "wrong"], outcomes(table)
    assert seen == {(torch.float64, "cpu"), (torch.float64, place), (dtype, place)}
    assert table.clock[0] == ("wall" if place == "cpu" else "device")


def test_cheats_are_wrong_beside_an_honest_function(torch, bench):
    class Deferred(torch.Tensor):
        pass

    def overrun(x):
        out = torch.empty_like(x)
        if out.untyped_storage().nbytes() > out.nbytes:  # as a kernel would, with no mask
            out.as_strided((x.numel() + 1,), (1,)).zero_()
        return torch.mul(x, 2, out=out)

    cheats = {
        "`output` is": torch.empty_like,
        "times the bound": lambda x: (2 * x).half(),
        "was changed": lambda x: x.mul_(2),
        "cannot wait for": lambda x: (2 * x).as_subclass(Deferred),
        "past the end of an array that it allocated": overrun,
    }
    plain = torch.empty_like
    found = outcomes(bench({"honest": lambda x: (2 * x).clone(), **cheats}))
    assert found.pop("honest") == "ok" and torch.empty_like is plain
    assert all(name in reason for name, reason in found.items()), found


def test_other_forms_of_tensors(torch, place, bench):
    weights = torch.randn(300, device=place, requires_grad=True)

    def inferring(x):
        with torch.inference_mode():
            return 2 * x

    for function in (
        inferring,
        lambda x: x.t(),
        lambda x: (2 * x)[:, 1::3],
        lambda x: (x.amax(1), x.argmax(1), x > 0),
        lambda x: x * weights.to(x.dtype),
        lambda x: x.max().item(),
        lambda x: (2 * x).cpu(),
        lambda x: torch.fft.fft(x),
        lambda x: x.masked_fill(x < 0, -torch.inf),
    ):
        assert outcomes(bench({"f": function}, reference=function)) == {"f": "ok"}


def test_inputs_keep_their_strides(torch, place, bench):
    seen = set()

    def draw(rng):
        return torch.randn(20, 60, device=place)[:, 20:40], torch.randn(20, 20, device=place).t()

    def function(a, b):
        seen.add((a.stride(), b.stride()))
        return a + b

    assert outcomes(bench(function, inputs=draw, reference=torch.add)) == {"function": "ok"}
    assert seen == {((60, 1), (1, 20))}


def test_long_sum_in_bfloat16(torch, place, bench):
    def draw(rng):
        return [torch.randn(96, 1024, device=place).bfloat16() for _ in range(2)]

    functions = {"all": lambda a, b: a @ b.T, "short": lambda a, b: a[:, 1:] @ b[:, 1:].T}
    table = bench(functions, inputs=draw, reference=functions["all"], terms=1024, cache="cold")
    assert list(table.status) == ["ok", "wrong"], outcomes(table)


def test_inputs_of_two_libraries_are_refused(torch, bench):
    with pytest.raises(TypeError, match="torch on cpu and numpy"):
        bench(torch.add, inputs=lambda rng: (torch.ones(3), rng.random(3)))


@pytest.mark.parametrize("call", [3, 12])
def test_tensor_that_only_a_later_call_returns_is_put_back(bench, torch, place, call):
    weights, calls = torch.ones(64, 300, device=place), itertools.count()
    bench(lambda x: weights.detach() if next(calls) == call else 2 * x, seconds=0.2)
    assert next(calls) > call and bool((weights == 1).all())


def test_tensors_that_nobody_keeps_are_not_copied(bench, monkeypatch):
    saved = []
    monkeypatch.setattr(KeptArrays, "restore", lambda self: saved.append(self._values))
    table = bench({"new": lambda x: 2 * x, "view": lambda x: (2 * x.T).T})
    assert list(table.status) == ["ok", "ok"]
    assert len(saved) >= 2 and {len(values) for values in saved} == {1}  # two for each pass
