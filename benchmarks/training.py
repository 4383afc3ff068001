"""Measure the built-in FP32 training step against each comparator, in one sweep of `examples/mlp`.

python benchmarks/training.py [--target gpu]
"""

import sys
from pathlib import Path

from comparators import current_rows, machine_lines, provenbench

STUDY = Path(__file__).parents[1] / "examples/mlp"
COMPARATORS = ("gpu", "pytorch-graph"), ("gpu", "cublas"), ("cpu-pocl-7", "numpy")

if __name__ == "__main__":
    status = provenbench(STUDY, "run", "--workload", "mlp", *sys.argv[1:])
    rows = current_rows(STUDY).query("workload == 'mlp'").dropna(subset="throughput")
    rates = rows.set_index(["target", "implementation"])["throughput"].to_dict()
    for target, comparator in COMPARATORS:
        if {(target, comparator), (target, "builtin")} <= rates.keys():
            ratio = rates[target, "builtin"] / rates[target, comparator]
            print(f"{target}: `builtin` is {ratio:.2f}× `{comparator}`")
    print(*machine_lines(rows), sep="\n")
    sys.exit(status)
