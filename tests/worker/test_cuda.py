"""The CUDA clock and gate, through PyTorch and CuPy, and NVML. The margins are wide."""

import importlib
import time

import numpy as np
import pytest
import yaml
from studies import QUICK, passed

import provenbench as pb

pytestmark = pytest.mark.gpu
CYCLES = 2_000_000  # at least 0.6 ms


def test_device_time_has_every_stream_and_no_launching(torch, monkeypatch):
    side = torch.cuda.Stream()

    def busy(x):
        torch.cuda._sleep(CYCLES)
        return 2 * x

    def aside(x):
        with torch.cuda.stream(side):
            return busy(x)

    def dawdling(x):
        y = 2 * x
        time.sleep(0.003)
        return y.clone()

    def waiting(x):
        y = busy(x)
        y[0].item()
        return y

    monkeypatch.setattr(torch.cuda, "synchronize", lambda *_: None)
    functions = [busy, aside, dawdling, waiting]
    table = pb.bench(functions, lambda rng: torch.randn(999, device="cuda"), lambda x: 2 * x)
    rows = table.set_index("name")
    assert list(rows.status) == ["ok"] * 4 and (rows.device_median <= rows["median"]).all()
    assert rows.device_median["aside"] == pytest.approx(rows.device_median["busy"], rel=0.1)
    assert rows.device_median["busy"] > 0.6
    assert rows.device_median["dawdling"] < 0.1 and rows["median"]["dawdling"] > 3
    assert list(rows.notes.notna()) == [False, False, False, True] and rows.clock["busy"] == "wall"


def test_sum_in_changing_order_is_compared_in_every_call(torch):
    places, calls = torch.randint(0, 999, (200_000,), device="cuda"), iter(range(10**6))

    def scatter(x):
        return x.new_zeros(999).index_add_(0, places.to(x.device), x)

    functions = {"right": scatter, "at times": lambda x: scatter(x) + (next(calls) % 41 == 40)}
    table = pb.bench(functions, lambda rng: torch.randn(200_000, device="cuda"), scatter)
    assert list(table.status) == ["ok", "wrong"] and "times the bound" in table.reason[1]


def test_device_cannot_approve_its_own_wrong_answer(torch):
    def faulty(x):
        return 2.01 * x if x.is_cuda else 2 * x

    table = pb.bench(faulty, lambda rng: torch.randn(999, device="cuda"), faulty)
    assert table.status[0] == "wrong" and "times the bound" in table.reason[0]


def test_cold_cache_and_peak_memory(torch):
    def draw(rng):
        return torch.randn(2**21, device="cuda")

    functions = {"one": lambda x: 2 * x, "two": lambda x: (4 * x) / 2}
    warm, cold = (pb.bench(functions, draw, lambda x: 2 * x, cache=c) for c in ("warm", "cold"))
    assert cold.device_median[0] > 1.1 * warm.device_median[0]
    assert list(warm.peak_memory_bytes) == [2 * 2**23, 3 * 2**23]


def test_cupy():
    cupy = importlib.import_module("cupy")
    source = (
        'extern "C" __global__ void f(float *x, float *y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'
    )
    kernel = cupy.RawKernel(source, "f")

    def raw(x, threads=200):
        kernel((1,), (threads,), (x, y := cupy.empty_like(x)))
        return y

    def draw(rng):
        return cupy.asarray(rng.random(200, np.float32))

    functions = [lambda x: 2 * x, raw, lambda x: raw(x, 201), lambda x: raw(x, 199)]
    table = pb.bench(dict(enumerate(functions)), draw, lambda x: np.multiply(x, 2))
    assert list(table.status) == ["ok", "ok", "wrong", "wrong"], list(table.reason)
    assert "past the end" in table.reason[2] and "1 of 200" in table.reason[3]
    assert table.device_median[1] > 0 and 1600 <= table.peak_memory_bytes[1] <= 2048
    alone = pb.bench(raw, draw, lambda x: cupy.exp(cupy.log(x)) * 2)
    assert alone.status[0] == "unverified" and "only on the device" in alone.reason[0]


def test_sweep_on_this_machine_reads_nvml_and_every_clock(study):
    cases = [{"implementation": name} for name in ("builtin", "cublas", "vulkan")]
    cases += [{"implementation": "cublas", "precision": p} for p in ("bf16", "fp16", "fp64")]
    cases += [{"implementation": "builtin", "timing": "operation"}]
    workloads = {"m": {"uses": "gemm", "axes": {"shape": "1000x900x800"}, "cases": cases}}
    workloads["b"] = {"uses": "blas", "axes": {"routine": "axpy", "implementation": "cublas"}}
    workloads["b"]["protocol"] = {"cache": "cold"}
    study.write(
        "config/config.yaml",
        yaml.safe_dump({"workloads": workloads, "protocol": QUICK}, sort_keys=False),
    )
    rows = [row for row in passed(study.measure()) if row["metric"] == "time"]
    assert {row["target"] for row in rows} == {"local"} and rows[-1]["cache"] == "cold"
    assert all(0 < row["device_median"] <= row["median"] for row in rows)
    assert all(row["peak_memory_bytes"] >= 4 * 1000 * 900 for row in rows[:-1])
    for record in study.records():
        reading, settings = record.processes[0].gpu, record.provenance["device"]["settings"]
        assert record.about["checked_on"] == "device" and settings
        assert 0 < reading["clock_mhz"] <= reading["max_clock_mhz"] and reading["temperature_c"] > 0
        assert reading["throttled"] is not None
