"""Our training step against each rival in FP32, side by side in one sweep of `examples/mlp`.

python benchmarks/training.py [--target gpu]
"""

import sys
from pathlib import Path

from rivals import provenbench

from provenbench.analysis.rows import study_rows
from provenbench.report.footers import claims
from provenbench.study.loading import load_study

STUDY = Path(__file__).parents[1] / "examples/mlp"
TARGETS = {("gpu", "pytorch-graph"): 3, ("gpu", "cublas"): 1.5, ("cpu-pocl-7", "numpy"): 1}

if __name__ == "__main__":
    status = provenbench(STUDY, "run", "--workload", "mlp", *sys.argv[1:])
    rows = [r for r in study_rows(load_study(STUDY)) if r["workload"] == "mlp" and r["throughput"]]
    rates = {
        (r["target"], r["implementation"]): r["throughput"]
        for r in rows
        if r["evidence"] == "current"
    }
    for (target, rival), wanted in TARGETS.items():
        if {(target, rival), (target, "builtin")} <= rates.keys():
            ratio = rates[target, "builtin"] / rates[target, rival]
            print(f"{target}: `builtin` is {ratio:.2f}× `{rival}` (wanted: {wanted}×)")
    print(*claims(rows), sep="\n")
    sys.exit(status)
