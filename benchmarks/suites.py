"""How soon and how rightly `compare --measure` judges real suites, beside the suites' own tools.

python benchmarks/suites.py planted SNAPPY    a recursive clone of google/snappy, on x86-64
python benchmarks/suites.py equal CHECKOUT    a clone of any project whose suite `init` finds

Each works on a copy of the clone, with the config that `provenbench init` writes there.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

PROVENBENCH = [sys.executable, "-m", "provenbench"]
COMPARE = [*PROVENBENCH, "compare", "commit=HEAD~1", "commit=HEAD", "--measure", "--format=json"]
THRESHOLD = 0.05
PLANTED = "BM_UValidate"
VALIDATION = """  ByteArraySource reader(compressed, compressed_length);
  SnappyDecompressionValidator writer;
  return InternalUncompress(&reader, &writer);
"""
# The edit also moves the loop, which alone changes its speed by up to 10% in either direction.
SLOWER_VALIDATION = """  const uint64_t began = __builtin_ia32_rdtsc();
  ByteArraySource reader(compressed, compressed_length);
  SnappyDecompressionValidator writer;
  const bool valid = InternalUncompress(&reader, &writer);
  const uint64_t ended = __builtin_ia32_rdtsc();
  while (__builtin_ia32_rdtsc() - ended < (ended - began) / 4) {}
  return valid;
"""


def timed(*words: str | Path) -> tuple[str, float]:
    began = time.monotonic()
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.monotonic() - began


def commit_and_build() -> None:
    timed("git", "-c", "user.name=x", "-c", "user.email=x@x", "commit", "--allow-empty", "-am", "B")
    timed(*PROVENBENCH, "init")
    subprocess.run([*COMPARE, "--seconds=0.001"], capture_output=True)  # builds, and then refuses


def comparison(*options: str) -> tuple[list[dict[str, Any]], float]:
    printed, seconds = timed(*COMPARE, *options)
    return json.loads(printed), seconds


def print_row(tool: str, alarms: Collection[str], seconds: float) -> None:
    found = sum(PLANTED in name for name in alarms)
    print(f"| {tool} | {found} | {len(alarms) - found} | {seconds:.0f} s |", flush=True)


def planted(runs: int) -> None:
    source = Path("snappy.cc")
    assert source.read_text().count(VALIDATION) == 1
    source.write_text(source.read_text().replace(VALIDATION, SLOWER_VALIDATION))
    commit_and_build()
    print("| tool | planted, of 25 | others | time |\n| --- | --- | --- | --- |")
    ratios = []
    for options in [list[str]()] * runs + [["--seconds=55"]] * runs:
        rows, seconds = comparison(*options)
        alarms = [row["case"] for row in rows if row["verdict"] == "worse"]
        alarms += ["suspected" for row in rows if row["suspected"] and PLANTED not in row["case"]]
        undecided = sum(row["verdict"] == "inconclusive" for row in rows)
        print_row(" ".join(["provenbench", *options, f"({undecided} undecided)"]), alarms, seconds)
        ratios += [row["ratio"] for row in rows if PLANTED in row["case"]]
    builds = sorted(Path("results/builds").glob("*/built.json"), key=lambda p: p.stat().st_mtime)
    programs = [next(stamp.parent.glob("tree/*/snappy_benchmark")) for stamp in builds]
    script = sys.executable, "third_party/benchmark/tools/compare.py", "-d", "compared.json"
    for flags in ([], ["--benchmark_repetitions=9", "--benchmark_min_time=0.015s"]):
        _, seconds = timed(*script, "benchmarks", *programs, *flags)
        alarms = _alarms_of_compare_py(json.loads(Path("compared.json").read_text()))
        print_row(f"`{' '.join(['compare.py', *flags])}`", alarms, seconds)
    print(f"The planted ratios were {min(ratios):.2f} to {max(ratios):.2f}.")


def _alarms_of_compare_py(rows: list[dict[str, Any]]) -> list[str]:
    """Take a change past the threshold, which the U test must confirm where it ran."""
    alarms = []
    for row in (row for row in rows if row["run_type"] == "iteration"):
        change = statistics.median(measured["time"] for measured in row["measurements"])
        if change > THRESHOLD and row["utest"].get("time_pvalue", 0) < 0.05:
            alarms.append(row["name"])
    return alarms


def equal(runs: int) -> None:
    commit_and_build()
    print("| benchmarks | same | inconclusive | suspected | alarms | time |\n" + "| --- " * 6 + "|")
    for _ in range(runs):
        rows, seconds = comparison()
        verdicts = [row["verdict"] for row in rows]
        counts = [len(rows), verdicts.count("same"), verdicts.count("inconclusive")]
        counts.append(sum(row["suspected"] for row in rows))
        counts.append(verdicts.count("better") + verdicts.count("worse"))
        print(f"| {' | '.join(map(str, counts))} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["planted", "equal"])
    parser.add_argument("clone", type=Path)
    parser.add_argument("--runs", type=int, default=10)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(given.clone, Path(scratch, given.clone.name), symlinks=True))
        (planted if given.trial == "planted" else equal)(given.runs)
