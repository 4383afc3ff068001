"""How long sweeps take on an NVIDIA GPU, beside a process that only opens the card.

python benchmarks/gpu_sweeps.py [large] [shapes]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

import provenbench as pb
from provenbench.records.store import Store
from provenbench.study.loading import load_study
from provenbench.workloads.gemm.axes import SHAPES

SWEEPS: dict[str, tuple[dict[str, object], int]] = {
    "large": ({"shape": "4096x4096x4096", "precision": ["fp32", "bf16"]}, 2),
    "shapes": ({"shape": list(SHAPES)}, 6),
}
_ONLY_OPENING = """
import ctypes, os
cuda = ctypes.CDLL("libcuda.so.1")
os._exit(cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0))
"""


def seconds_of(*words: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def sweep(name: str, folder: Path) -> None:
    axes, processes = SWEEPS[name]
    workload = {"uses": "gemm", "axes": {**axes, "implementation": ["builtin", "cublas"]}}
    config = {"workloads": {name: workload}, "protocol": {"processes": processes}}
    (folder / "config").mkdir()
    (folder / "config/config.yaml").write_text(yaml.safe_dump(config))
    spent_s = seconds_of("-m", "provenbench", "-C", folder, "run")
    records = Store(load_study(folder).results).all()
    spans_s = [p.gpu["span_s"] for record in records for p in record.processes if p.gpu]
    shown = ["case", "status", "median", "device_median", "peak_memory_bytes", "details"]
    rows = pb.load_results(folder)
    print(rows[shown].to_string())
    each = f"median {statistics.median(spans_s):.2f} s, longest {max(spans_s):.2f} s"
    print(f"{name}: {spent_s:.1f} s in all; a process: {each}", flush=True)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or SWEEPS:
        with tempfile.TemporaryDirectory() as scratch:
            sweep(chosen, Path(scratch))
    floor_s = statistics.median(seconds_of("-S", "-c", _ONLY_OPENING) for _ in range(5))
    print(f"a process that only opens the card: {floor_s:.2f} s")
