"""Judges KernelBench's problems with their own `Model` as the candidate, and times the command.

    python benchmarks/kernelbench.py FOLDER --every 4 [--shrink] [-- OPTIONS OF JUDGE]

It prints a line of JSON for each problem, and then the counts.
"""

import argparse
import ast
import collections
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from provenbench.study.problems import Problems
from provenbench.worker.judging.sources import SourceFile

_SHOWN = ("status", "reason", "median", "device_median", "ratio", "ratio_low", "ratio_high")
_SHOWN_TOO = ("verdict", "clock", "error_over_bound", "notes")


def shrunken(problem: SourceFile) -> list[str]:
    """Return the options that make a problem small enough for a CPU."""

    def small(name: str, value: object) -> object:
        if isinstance(value, tuple):
            return tuple(small("", part) for part in value)
        if type(value) is not int:
            return value
        if name in ("batch_size", "b") or "group" in name:
            return min(value, 4)
        is_spatial = re.search("(?i)height|width|depth|dim\\d|^[dhw]$", name)
        return min(value, 24 if is_spatial else 64)

    statements = [line for line in problem.tree.body if isinstance(line, ast.Assign)]
    values: dict[str, object] = {}
    exec(compile(ast.Module([*statements], []), problem.path, "exec"), {}, values)
    changed = {name: small(name, v) for name, v in values.items() if small(name, v) != v}
    return [f"--set={name}={value}" for name, value in changed.items()]


def judged(problem: SourceFile, options: list[str]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        candidate = Path(folder, "own.py")
        candidate.write_text(re.sub(r"\bModel\b", "ModelNew", problem.path.read_text()))
        words = ["judge", str(problem.path), str(candidate), "--format=json", *options]
        began = time.monotonic()
        done = subprocess.run([sys.executable, "-m", "provenbench", *words], capture_output=True)
        seconds = round(time.monotonic() - began, 1)
    rows = {row["name"]: row for row in json.loads(done.stdout or "[]")}
    row = rows.get("own", {"status": "no answer", "reason": done.stderr.decode()[-500:]})
    found = {name: row.get(name) for name in (*_SHOWN, *_SHOWN_TOO)} | {"seconds": seconds}
    if compiled := rows.get("compiled"):
        found["compiled"] = compiled["reason"] or compiled["ratio"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take one problem in so many")
    parser.add_argument("--first", type=int, default=0, help="starting with this one")
    parser.add_argument("--shrink", action="store_true")
    parser.add_argument("options", nargs="*")
    asked = parser.parse_intermixed_args()
    results = []
    for name, problem in list(Problems.at(asked.folder).files.items())[asked.first :: asked.every]:
        results.append(judged(problem, asked.options + (shrunken(problem) if asked.shrink else [])))
        print(json.dumps({"problem": name, **results[-1]}), flush=True)
    counts = collections.Counter(f"{own['status']}, {own['verdict']}" for own in results)
    median_s = statistics.median(float(str(own["seconds"])) for own in results)
    print(json.dumps({"counts": counts, "median seconds": median_s}))


if __name__ == "__main__":
    main()
