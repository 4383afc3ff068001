"""Our GEMM against each rival, interleaved in one sweep, every row through the gate.

    python benchmarks/rivals.py [--target gpu] [--tune SECONDS]

Only CLBlast is tuned. The studies are `examples/matmul` and `benchmarks/shapes`.
"""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from provenbench.analysis.points import grouped
from provenbench.analysis.rows import Row, study_rows
from provenbench.report.footers import claims
from provenbench.study.loading import load_study
from provenbench.workloads.gemm.axes import SHAPES

STUDIES = Path(__file__).parents[1] / "examples/matmul", Path(__file__).with_name("shapes")
# The least geometric mean, and the least ratio on any shape.
TARGETS = {
    ("gpu", "cublas"): (1.15, 0.95),
    ("gpu", "clblast"): (2, 1.2),
    ("gpu", "clblast-tuned"): (1.3, 1),
    ("cpu-pocl-7", "numpy"): (1, 0.6),
    ("cpu-pocl-7", "clblast"): (10, 1),
}


def provenbench(study: Path, *words: str) -> int:
    command = [sys.executable, "-m", "provenbench", "--study", str(study), *words]
    return subprocess.run(command, stdout=sys.stderr).returncode


def print_table() -> None:
    rows = [row for study in STUDIES for row in study_rows(load_study(study)) if row["id"]]
    print(
        "| target | shapes | rival | geometric mean | worst shape | wanted |\n" + "| --- " * 6 + "|"
    )
    for (target, named), own in grouped(
        rows, lambda r: (r["target"], r["shape"] in SHAPES)
    ).items():
        ms = {(row["shape"], row["implementation"]): row["median"] for row in own}
        for rival in (rival for place, rival in TARGETS if place == target):
            shapes = [shape for shape, name in ms if name == rival]
            if shapes and all(ms[shape, name] for shape in shapes for name in (rival, "builtin")):
                ratios = {shape: ms[shape, rival] / ms[shape, "builtin"] for shape in shapes}
                worst = min(ratios, key=ratios.__getitem__)
                mean, least = TARGETS[target, rival]
                print(
                    f"| {target} | {len(shapes)} {'named' if named else 'others'} | {rival} "
                    f"| {statistics.geometric_mean(ratios.values()):.2f}× "
                    f"| {ratios[worst]:.2f}× ({worst}) | {f'{mean}×, {least}×' * named} |"
                )
            elif shapes:
                print(f"| {target} | | {rival} | some shapes have no figure | | |")
    print("", *vulkan_lines(rows), *claims(rows), sep="\n")


def vulkan_lines(rows: list[Row]) -> Iterator[str]:
    named = (row for row in rows if row["shape"] in SHAPES and row["device_median"])
    for target, own in grouped(named, lambda row: row["target"]).items():
        ms = {(row["shape"], row["implementation"]): row["device_median"] for row in own}
        if all((shape, name) in ms for shape in SHAPES for name in ("builtin", "vulkan")):
            mean = statistics.geometric_mean(ms[s, "builtin"] / ms[s, "vulkan"] for s in SHAPES)
            yield f"{target}: `vulkan` is {mean:.2f}× `builtin` in device time (wanted: 0.7×)"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["gpu", "cpu-pocl-7"])
    parser.add_argument("--tune", default="900", metavar="SECONDS", help="0 keeps what is tuned")
    asked = parser.parse_args()
    if float(asked.tune) and asked.target != "cpu-pocl-7":
        only_the_rival = "--target", "gpu", "--case", "implementation=clblast-tuned"
        provenbench(STUDIES[0], "tune", *only_the_rival, "--budget", asked.tune)
    only = ["--target", asked.target] if asked.target else []
    statuses = [provenbench(study, "run", *only) for study in STUDIES]
    print_table()
    sys.exit(max(statuses))
