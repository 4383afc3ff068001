"""Both clocks against their yardsticks on an NVIDIA GPU, and the time that `pb.bench` takes.

It needs PyTorch, Triton and CuPy. The yardstick of device time is CUPTI, through PyTorch's
profiler. That cannot see OpenCL, which has its kernels' own events, or Vulkan, which has the time
that one more dispatch adds to a long pass.
"""

import functools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cupy
import gpu_kernels
import numpy as np
import pandas as pd
import pyopencl as cl
import torch
import triton

import provenbench as pb
from provenbench.study.config import resolved_protocol
from provenbench.worker.backends import open_backend
from provenbench.worker.discovery import devices
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.fixture import Guarded
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.timing import sampling
from provenbench.workloads.gemm.workload import Gemm

Call = Callable[[], Any]
SHAPES = "1024x384x64", "1024x1024x1024", "2048x2048x512", "4096x4096x4096"


@dataclass
class Kernel:
    """A call, what provenbench said of it in ms, and how to measure it otherwise."""

    backend: str
    job: str
    name: str
    wall_ms: float
    device_ms: float
    loop_ms: float
    call: Call
    profile: Callable[[], tuple[float, int]]
    """Returns the summed time of a call's kernels, and their count."""
    verdict: str = ""
    bench_s: float = np.nan


def plain_loop_ms(call: Call, wait: Call) -> float:
    times: list[float] = []
    while len(times) < 20 or (len(times) < 1000 and sum(times) < 0.1):
        began = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.median(times)


def by_cupti(call: Call) -> tuple[float, int]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(30):
            call()
            torch.cuda.synchronize()
    events = sorted(profile.events(), key=lambda event: event.time_range.start)
    times = [event.device_time for event in events if event.device_type.name == "CUDA"]
    return float(np.median(np.reshape(times, (30, -1)).sum(axis=1))) / 1e3, len(times) // 30


def by_event(call: Call) -> tuple[float, int]:
    def once() -> float:
        (event,) = call().events
        event.wait()
        return float(event.profile.end - event.profile.start) / 1e6

    return statistics.median(once() for _ in range(30)), 1


def benched(pair: gpu_kernels.Pair, wait: Call) -> Iterator[Kernel]:
    inputs = pair.inputs(np.random.default_rng())
    inputs = inputs if isinstance(inputs, list) else [inputs]
    calls = [functools.partial(function, *inputs) for function in pair.functions.values()]
    for call in calls:
        call()  # it compiles
    began = time.perf_counter()
    table = pb.bench(pair.functions, pair.inputs, pair.reference, terms=pair.terms)
    each_s = (time.perf_counter() - began) / len(calls)
    print(f"\n{pair.name}\n{table}", flush=True)
    for call, row in zip(calls, table.to_dict("records"), strict=True):
        profile = functools.partial(by_event if pair.library == "opencl" else by_cupti, call)
        found = (
            row["name"],
            row["median"],
            row["device_median"],
            plain_loop_ms(call, wait),
            call,
            profile,
        )
        yield Kernel(pair.library, pair.name, *found, row["verdict"], each_s)


def products(implementation: str, job: Any) -> Iterator[Kernel]:
    """Measure `gemm` as a sweep's process does, for the back ends that `bench` has no arrays of."""
    gemm: Any = Gemm()
    gemm.implementation = implementation
    device: Any = open_backend(gemm.backend, job, Tracker(Path("/-"), Path.home(), lambda _: None))
    for shape in SHAPES:
        gemm = Gemm()
        gemm.implementation, gemm.shape = implementation, shape
        found = sampling.measure(gemm, device, resolved_protocol(), 1, sampling.Duties())
        drawn = [*gemm.inputs(np.random.default_rng()).values(), np.zeros((gemm.m, gemm.n), "f4")]
        # As the gate places them: the offset within a page can move a kernel's time.
        arrays = [Guarded(device, Layout.from_array(values)).array for values in drawn]
        for array, values in zip(arrays, drawn, strict=True):
            device.write(array, values)
        call = functools.partial(kept_with, gemm.multiply.bind(arrays), arrays)
        profile = functools.partial(by_cupti, call)
        if implementation == "vulkan":
            profile = functools.partial(by_repeats, device, gemm.multiply._kernels(*arrays))
        times = (statistics.median(ms) for ms in (found["samples"]["time"], found["device_ms"]))
        wall_ms, device_ms = times
        loop_ms = plain_loop_ms(call, device.wait)
        yield Kernel(gemm.backend, "gemm", shape, wall_ms, device_ms, loop_ms, call, profile)


def kept_with(call: Call, arrays: object) -> None:
    call()


def by_repeats(device: Any, kernels: list[Any]) -> tuple[float, int]:
    clock = device.new_clock()

    def pass_ms(count: int) -> float:
        return float(min(clock.time(device.recorded(*kernels * count)) for _ in range(5)))

    return (pass_ms(24) - pass_ms(4)) / 20, len(kernels)


def main() -> None:
    card, facts = next(pair for pair in devices.find() if pair[1]["type"] == "gpu")
    queue = cl.CommandQueue(cl.Context([card]), card, cl.command_queue_properties.PROFILING_ENABLE)
    job = {"device": facts, "file": f"{tempfile.mkdtemp()}/job", "study": "/-", "datasets": {}}
    wait_for_cupy = cupy.cuda.runtime.deviceSynchronize
    kernels = [k for p in gpu_kernels.torch_pairs() for k in benched(p, torch.cuda.synchronize)]
    kernels += [k for p in gpu_kernels.cupy_pairs() for k in benched(p, wait_for_cupy)]
    kernels += [k for p in gpu_kernels.opencl_pairs(queue) for k in benched(p, queue.finish)]
    kernels += [*products("cublas", job), *products("vulkan", job)]

    table = pd.DataFrame(map(vars, kernels))
    table["do_bench_s"] = [do_bench_s(k.call) if k.backend == "torch" else np.nan for k in kernels]
    # Last, since CUPTI slows every later launch.
    table[["profile_ms", "kernels"]] = [k.profile() for k in kernels]
    device_off, wall_off = (
        abs(table.device_ms - table.profile_ms),
        abs(table.wall_ms - table.loop_ms),
    )
    table["device_met"] = device_off <= np.maximum(0.003, 0.03 * table.profile_ms)
    table["wall_met"] = wall_off <= np.maximum(0.005, 0.1 * table.loop_ms)
    times = ["kernels", "device_ms", "profile_ms", "device_met", "wall_ms", "loop_ms", "wall_met"]
    print(f"\n{facts['name']}, driver {facts['driver']}")
    print(table[["backend", "job", "name", *times, "bench_s", "do_bench_s"]].round(4).to_string())

    pairs = table[table.verdict != ""].groupby(["backend", "job"])
    ratios = pairs.profile_ms.last() / pairs.profile_ms.first()
    apart = (ratios >= 1.1) | (ratios <= 1 / 1.1)
    right = pairs.verdict.last() == np.where(ratios < 1, "better", "worse")
    print(f"Ranked rightly: {(right & apart).sum()} of {apart.sum()} pairs that differ by 10%")


def do_bench_s(call: Call) -> float:
    began = time.perf_counter()
    triton.testing.do_bench(call)
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
