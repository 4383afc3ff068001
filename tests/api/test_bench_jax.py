"""JAX's arrays in `pb.bench` and in a study, on the CPU and on a GPU."""

import functools
import time

import numpy as np
import pytest
from studies import GPU, HOST, assert_no_figure, by, on_gpu

import provenbench as pb
from provenbench.worker.timing.clocks import Clock

bench = functools.partial(pb.bench, seconds=0.005)


@pytest.fixture(params=["cpu", on_gpu("gpu")])
def normal(request, jax):
    def draw(rng, *shape, dtype="float32"):
        values = rng.standard_normal(shape, np.float32).astype(jax.numpy.dtype(dtype))
        return jax.device_put(values, jax.devices(request.param)[0])

    return draw


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_right_passes_and_wrong_does_not(jax, normal, dtype):
    seen = set()

    def attention(q, k):
        return jax.nn.softmax(q @ k.T / 8) @ k

    def reference(q, k):
        seen.add(str(q.dtype))
        return attention(q, k)

    functions = {"right": jax.jit(attention), "factor": jax.jit(lambda *x: 1.05 * attention(*x))}
    inputs = lambda rng: [normal(rng, 128, 64, dtype=dtype) for _ in "qk"]  # noqa: E731
    table = bench(functions, inputs, reference)
    assert list(table.status) == ["ok", "wrong"], list(table.reason)
    assert seen == {"float64", dtype} and not jax.config.jax_enable_x64
    assert f"JAX {jax.__version__}" in table.libraries[0]


@pytest.mark.parametrize("library", ["jax", "numpy"])
def test_clock_waits_for_the_result(jax, library, monkeypatch):
    cpu, results = jax.devices("cpu")[0], []
    slow = jax.jit(lambda x: 2 * x + 0 * jax.numpy.tanh(x @ x @ x).min())

    def inputs(rng):
        values = rng.random((400, 400), np.float32)
        return jax.device_put(values, cpu) if library == "jax" else values

    def function(x):
        with jax.default_device(cpu):
            results.append(slow(x))
        return results[-1]

    def then_ready(clock):
        assert results[-1].is_ready()
        return take_result(clock)

    take_result = Clock.take_result
    monkeypatch.setattr(Clock, "take_result", then_ready)
    row = bench(function, inputs, lambda x: 2 * x).iloc[0]
    assert row.status == "ok", row.reason


def test_outputs_of_other_forms(jax, normal):
    def function(x, scale):
        return {"top": jax.lax.top_k(x, 4)[1], "sum": (scale * x).sum(), "same": x, "signs": x > 0}

    table = bench(function, lambda rng: (normal(rng, 30, 99, dtype="bfloat16"), 2.0), function)
    assert table.status[0] == "ok", table.reason[0]


def test_donated_input_costs_no_other_function(jax, normal):
    functions = {"right": lambda x: 2 * x, "donating": jax.jit(lambda x: 2 * x, donate_argnums=0)}
    table = bench(functions, lambda rng: normal(rng, 999), functions["right"])
    assert list(table.status) == ["ok", "wrong"] and "donates" in table.reason[1]


def test_gradients(jax, normal):
    def right(x, w, scale):
        return jax.numpy.tanh(x * w * scale)

    def stopped(x, w, scale):
        return right(x, 0.99 * w + 0.01 * jax.lax.stop_gradient(w), scale)

    inputs = lambda rng: (normal(rng, 64, 99), normal(rng, 99), 0.5)  # noqa: E731
    table = bench([right, stopped], inputs, right, backward=True)
    assert list(table.status) == ["ok", "ok", "ok", "wrong"], list(table.reason)
    assert "`gradient of inputs[1]` is off" in table.reason[3]


@pytest.mark.gpu
def test_device_time_is_that_of_the_kernels(jax):
    product = jax.jit(lambda a: a @ a)

    def draw(rng):
        return jax.random.normal(jax.random.key(rng.integers(2**31)), (4096, 4096), "bfloat16")

    row = pb.bench(product, draw, lambda a: a @ a).iloc[0]
    given = draw(np.random.default_rng())
    for _ in range(2):  # the first loop grows JAX's pool of memory
        began = time.perf_counter()
        jax.block_until_ready([product(given) for _ in range(100)])
    in_a_loop_ms = (time.perf_counter() - began) * 10
    print(row.device_median, row["median"], in_a_loop_ms)
    assert row.clock == "device" and row.device_median == pytest.approx(in_a_loop_ms, rel=0.1)


@pytest.mark.parametrize("target", [pytest.param(HOST, id="cpu"), on_gpu(GPU)])
def test_study(jax, study, target):
    study.write(
        "softmax.py",
        """
        import jax
        from provenbench import Workload

        class Softmax(Workload):
            backend = "jax"
            factor: float = 1.0

            def setup(self, device):
                self.function = jax.jit(lambda x: self.factor * jax.nn.softmax(x))

            def inputs(self, rng):
                return {"x": jax.numpy.asarray(rng.standard_normal((64, 256)), "float32")}

            def reference(self, x):
                return {"y": jax.nn.softmax(x)}

            def run(self, x):
                return self.function(x)
        """,
    )
    cases = [{"factor": 1}, {"factor": 1.001}, {"factor": 1, "pass": "backward"}]
    study.configure({"w": {"uses": "softmax.py", "cases": cases}}, {"t": target})
    rows = by(study.measure(), "factor", "pass")
    assert_no_figure(rows.pop((1.001, None)), "wrong", "`y` is off")
    for row in rows.values():
        assert (row["status"], row["reason"]) == ("ok", None) and "JAX" in row["libraries"]
        assert bool(row["device_median"]) == (target is GPU)
