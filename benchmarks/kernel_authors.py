"""How long a kernel author waits: for `pb.bench` on a grid, and for each candidate of `judge`.

python benchmarks/kernel_authors.py bench              # needs a GPU and Triton
python benchmarks/kernel_authors.py judge
python benchmarks/kernel_authors.py solutions FOLDER   # SOL-ExecBench's `examples`
"""

import argparse
import collections
import functools
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

JUDGE = [sys.executable, "-m", "provenbench", "judge"]
PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear({width}, {width})

    def forward(self, x):
        return self.linear(x).softmax(1)

def get_inputs():
    return [torch.randn({width}, {width})]

def get_init_inputs():
    return []
"""
CANDIDATES = 8


def bench() -> None:
    """Time three grids of two functions, each beside `do_bench` on the same points."""
    import torch
    from torch.nn import functional as F
    from triton.testing import do_bench

    import provenbench as pb

    def rows(rng: object, n: int, dtype: Any) -> tuple[Any, ...]:
        return (torch.randn(4096, n, device="cuda", dtype=dtype),)

    def squares(rng: object, n: int, dtype: Any) -> tuple[Any, ...]:
        return tuple(torch.randn(n // 2, n // 2, device="cuda", dtype=dtype) for _ in range(2))

    def plain_norm(x: Any) -> Any:
        return x * x.square().mean(-1, keepdim=True).add(1e-6).rsqrt()

    grids: dict[str, tuple[Callable[..., Any], dict[str, Callable[..., Any]]]] = {
        "softmax": (rows, {"a": lambda x: x.softmax(1), "b": lambda x: (2 * x / 2).softmax(1)}),
        "rms_norm": (rows, {"a": plain_norm, "b": lambda x: F.rms_norm(x, x.shape[1:], eps=1e-6)}),
        "equal products": (squares, {"a": torch.mm, "b": torch.matmul}),
    }
    axes: dict[str, list[Any]] = {
        "n": [256, 512, 1024, 2048, 4096],
        "dtype": [torch.float32, torch.bfloat16],
    }
    for name, (inputs, functions) in grids.items():
        began = time.perf_counter()
        table = pb.bench(functions, inputs, functions["a"], axes=axes)
        ours_s, began = (time.perf_counter() - began) / len(table), time.perf_counter()
        for n, dtype, function in itertools.product(*axes.values(), functions.values()):
            do_bench(functools.partial(function, *inputs(None, n, dtype)))
        theirs_s = (time.perf_counter() - began) / len(table)
        print(
            f"{name}: {ours_s:.2f} s for each function and point, do_bench {theirs_s:.2f} s; "
            f"{sum(table.status == 'ok')} of {len(table)} ok, "
            f"at most {table['median'].max():.2f} ms, "
            f"verdicts {dict(collections.Counter(table.verdict[1::2]))}"
        )


def judge() -> None:
    """Time what a candidate adds: in one table, and in a loop that waits for each row."""
    import torch

    width = 1024 if torch.cuda.is_available() else 128
    with tempfile.TemporaryDirectory() as folder:
        problem = Path(folder, "problem.py")
        problem.write_text(PROBLEM.format(width=width))
        files = [Path(folder, f"candidate_{number}.py") for number in range(CANDIDATES + 1)]
        for number, file in enumerate(files):
            file.write_text(f"ModelNew = Model  # {number}\n")
        words = [*JUDGE, str(problem), "--processes", "1"]

        def seconds(count: int, form: str) -> float:
            began = time.perf_counter()
            given = [*words, *map(str, files[:count]), "--format", form]
            subprocess.run(given, check=True, capture_output=True)
            return time.perf_counter() - began

        seconds(1, "json")  # fills the file cache
        one_s = seconds(1, "json")
        print(f"one candidate: {one_s:.1f} s")
        for form in ("json", "jsonl"):
            added_s = (seconds(len(files), form) - one_s) / CANDIDATES
            print(f"each added candidate, --format {form}: {added_s:.2f} s")
        words += ["-", "--format", "jsonl"]
        with subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as loop:
            assert loop.stdin and loop.stdout
            loop.stdout.readline()  # the reference's row
            waits_s = []
            for file in files:
                began = time.perf_counter()
                print(file, file=loop.stdin, flush=True)
                assert json.loads(loop.stdout.readline())["status"] == "ok"
                waits_s.append(time.perf_counter() - began)
        print(f"each candidate on standard input: {statistics.median(waits_s):.2f} s")


def solutions(folder: Path) -> None:
    """Judge each example's solution on all its workload lines."""
    for file in sorted(folder.rglob("solution*.json")):
        began = time.perf_counter()
        words = [*JUDGE, str(file.parent), str(file), "--format", "json"]
        done = subprocess.run(words, capture_output=True, text=True)
        rows = [row for row in json.loads(done.stdout or "[]") if row["file"]]
        counts = collections.Counter((row["status"], row["passes_their_rule"]) for row in rows)
        found = ", ".join(
            f"{n} {status} (their rule: {rule})" for (status, rule), n in counts.items()
        )
        print(f"{file.parent.name}/{file.name}: {found}; {time.perf_counter() - began:.0f} s")
        for reason in dict.fromkeys(row["reason"] for row in rows) if rows else [done.stderr]:
            print(f"    {reason}\n" if reason else "", end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["bench", "judge", "solutions"])
    parser.add_argument("folder", type=Path, nargs="?")
    options = parser.parse_args()
    if options.measure == "solutions":
        solutions(options.folder or parser.error("`solutions` needs a folder"))
    else:
        {"bench": bench, "judge": judge}[options.measure]()


if __name__ == "__main__":
    main()
