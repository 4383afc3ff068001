"""Holds `explain`'s kernel times and the column `energy_j` against plain measurements, on a GPU.

    python benchmarks/gpu_explanations.py [kernels] [energy]

Kernel times are held against PyTorch's profiler, and energy against NVML's counter over a plain
loop of 10 s. This file is also the study's workload. It needs PyTorch and an NVIDIA card.
"""

import collections
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

import provenbench as pb

Tensors = Mapping[str, Any]
F = torch.nn.functional
OPERATIONS: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "product": (4096, lambda x: x @ x),
    "softmax": (8192, lambda x: torch.softmax(x, 1)),
    "block": (2048, lambda x: F.layer_norm(F.gelu(x @ x) + x, x.shape[1:])),
    "tiny": (64, lambda x: (x * 2 + 1).exp()),
    "in-place": (8192, lambda x: x.neg_()),
}
"""By name, the side of a square FP32 matrix, and what is done with that matrix."""
LOOP_S, PROFILED_CALLS = 10, 30


class Operation(pb.Workload):
    backend = "torch"
    operation = "product"

    def inputs(self, rng: np.random.Generator) -> Tensors:
        side = OPERATIONS[self.operation][0]
        generator = torch.Generator("cuda").manual_seed(int(rng.integers(2**31)))
        return {"x": torch.rand(side, side, device="cuda", generator=generator)}

    def reference(self, x: Any) -> Tensors:
        name = "x" if self.operation == "in-place" else "y"
        return {name: OPERATIONS[self.operation][1](x.clone())}

    def run(self, x: Any) -> Any:
        result = OPERATIONS[self.operation][1](x)
        return None if self.operation == "in-place" else result

    def terms(self) -> int:
        return OPERATIONS[self.operation][0]

    def tolerance(self) -> float | None:
        return 1e-3 if self.operation == "block" else None

    def varies_inputs(self) -> bool:
        return False


def plain_call(operation: str) -> Callable[[], None]:
    side, function = OPERATIONS[operation]
    x = torch.rand(side, side, device="cuda")

    def call() -> None:
        function(x)
        torch.cuda.synchronize()

    for _ in range(5):
        call()
    return call


def by_pytorch_us(operation: str) -> dict[str, float]:
    """Return the mean time of each kernel in a call, by PyTorch's profiler."""
    call, times_us = plain_call(operation), collections.defaultdict[str, float](float)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_CALLS):
            call()
    for event in profile.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            times_us[event.name] += event.device_time / PROFILED_CALLS
    return times_us


def by_plain_loop(operation: str) -> tuple[float, float]:
    """Return the energy of a call in J, and its time in ms."""
    import pynvml

    pynvml.nvmlInit()
    call, card, calls = plain_call(operation), pynvml.nvmlDeviceGetHandleByIndex(0), 0
    before_mj, stop = pynvml.nvmlDeviceGetTotalEnergyConsumption(card), time.monotonic() + LOOP_S
    while time.monotonic() < stop:
        call()
        calls += 1
    used_mj = pynvml.nvmlDeviceGetTotalEnergyConsumption(card) - before_mj
    return used_mj / 1e3 / calls, LOOP_S * 1e3 / calls


def command(study: Path, *words: str) -> str:
    program = [sys.executable, "-m", "provenbench", "-C", str(study)]
    return subprocess.run([*program, *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def kernels_agree(study: Path) -> bool:
    rows, agree = json.loads(command(study, "explain", "gpu", "--seconds=3", "--format=json")), []
    for operation in OPERATIONS:
        ours = {r["name"]: 1e3 * r["a"] for r in rows if r["case"] == f"operation={operation}"}
        theirs = by_pytorch_us(operation)
        # PyTorch adds a copy's kinds of memory to its name.
        theirs = {n.split(" (")[0] if n.startswith("Mem") else n: us for n, us in theirs.items()}
        for name in ours.keys() | theirs.keys():
            us, their_us = ours.get(name, 0), theirs.get(name, 0)
            agree.append(bool(us and their_us) and abs(us - their_us) <= max(0.03 * their_us, 1))
            print(f"{operation:9} {us:9.2f} µs, PyTorch {their_us:9.2f}  {agree[-1]}  {name[:60]}")
    print(f"Kernel times within 3% or 1 µs: {sum(agree)} of {len(agree)}")
    return all(agree)


def energies_agree(study: Path) -> bool:
    command(study, "run")
    agree = []
    for row in json.loads(command(study, "results", "--format=json")):
        ours_j, (plain_j, plain_ms) = row["energy_j"], by_plain_loop(row["operation"])
        agree.append(abs(ours_j / plain_j - 1) <= 0.05)
        ours, plain = f"{ours_j:.5g} J in {row['median']:.4g}", f"{plain_j:.5g} J in {plain_ms:.4g}"
        print(f"{row['operation']:9} {ours} ms, loop {plain} ms: {ours_j / plain_j - 1:+.1%}")
    print(f"Energy within 5%: {sum(agree)} of {len(agree)}")
    return all(agree)


def main() -> None:
    # PyTorch's profiler slows every later launch of its process, so the plain loops come first.
    parts = {"energy": energies_agree, "kernels": kernels_agree}
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder)
        shutil.copyfile(__file__, study / "operations.py")
        workload = {"uses": "operations.py", "axes": {"operation": list(OPERATIONS)}}
        config = {"targets": {"gpu": {"device": {"type": "gpu"}}}, "workloads": {"torch": workload}}
        (study / "config").mkdir()
        (study / "config/config.yaml").write_text(
            json.dumps(config | {"protocol": {"processes": 2}})
        )
        passed = [parts[name](study) for name in parts if name in (sys.argv[1:] or parts)]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
