"""Measure the built-in GEMM against each comparator, interleaved in one sweep.

    python benchmarks/comparators.py [--target gpu] [--tune SECONDS]

Only CLBlast is tuned. The studies are `examples/matmul` and `benchmarks/shapes`.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from provenbench.workloads.gemm.axes import SHAPES

NAMED, OTHERS = Path(__file__).parents[1] / "examples/matmul", Path(__file__).with_name("shapes")
COMPARATORS = {"gpu": ("cublas", "clblast", "clblast-tuned"), "cpu-pocl-7": ("numpy", "clblast")}
_COMMAND = sys.executable, "-m", "provenbench", "--study"


def provenbench(study: Path, *words: str) -> int:
    return subprocess.run([*_COMMAND, study, *words], stdout=sys.stderr).returncode


def current_rows(study: Path) -> pd.DataFrame:
    done = subprocess.run([*_COMMAND, study, "results", "--format", "json"], stdout=subprocess.PIPE)
    rows = pd.DataFrame(json.loads(done.stdout))
    return rows[rows["evidence"] == "current"]


def machine_lines(rows: pd.DataFrame) -> Iterator[str]:
    """Name the device, driver and latest date behind each target's times."""
    dates = rows[rows["median"].notna()].groupby(["target", "device", "driver"])["date"].max()
    for target, device, driver, date in dates.reset_index().to_numpy():
        yield f"{target}: {device}, {driver}, {date[:10]}"


def table_lines(rows: pd.DataFrame, kind: str) -> Iterator[str]:
    for target, own in rows.groupby("target"):
        ms = own.pivot(index="shape", columns="implementation", values="median").astype(float)
        for comparator in (name for name in COMPARATORS[str(target)] if name in ms):
            ratios = ms[comparator] / ms.get("builtin", float("nan"))
            start = f"| {target} | {len(ratios)} {kind} | {comparator}"
            if ratios.isna().any():
                yield f"{start} | some shapes have no time | |"
            else:
                mean = statistics.geometric_mean(ratios)
                yield f"{start} | {mean:.2f}× | {ratios.min():.2f}× ({ratios.idxmin()}) |"


def vulkan_lines(rows: pd.DataFrame) -> Iterator[str]:
    for target, own in rows.groupby("target"):
        ms = own.pivot(index="shape", columns="implementation", values="device_median")
        ms = ms.reindex(index=list(SHAPES), columns=["builtin", "vulkan"]).astype(float)
        if ms.notna().all(axis=None):
            mean = statistics.geometric_mean(ms["builtin"] / ms["vulkan"])
            yield f"{target}: `vulkan` is {mean:.2f}× `builtin` in device time"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=list(COMPARATORS))
    parser.add_argument("--tune", default="900", metavar="SECONDS", help="0 keeps what is tuned")
    asked = parser.parse_args()
    if float(asked.tune) and asked.target != "cpu-pocl-7":
        only_clblast = "--target", "gpu", "--case", "implementation=clblast-tuned"
        provenbench(NAMED, "tune", *only_clblast, "--budget", asked.tune)
    only = ["--target", asked.target] if asked.target else []
    statuses = [provenbench(study, "run", *only) for study in (NAMED, OTHERS)]
    named, others = current_rows(NAMED), current_rows(OTHERS)
    print("| target | shapes | comparator | geometric mean | worst shape |\n" + "| --- " * 5 + "|")
    print(*table_lines(named, "named"), *table_lines(others, "others"), sep="\n")
    print("", *vulkan_lines(named), *machine_lines(pd.concat([named, others])), sep="\n")
    sys.exit(max(statuses))
