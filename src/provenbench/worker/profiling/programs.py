"""Profiles one run of a program: under Callgrind, with py-spy or CUPTI inside, or for perf."""

import collections
import contextlib
import re
import resource
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from provenbench.model.disturbance import share_of
from provenbench.model.profile import CpuUse, Profile, Profiling, RawFrame
from provenbench.model.workload import Unavailable
from provenbench.worker.profiling import cupti_records, py_spy
from provenbench.worker.profiling.python_stacks import profile_of_command
from provenbench.worker.supervision import callgrind
from provenbench.worker.supervision.children import Finished, with_python_path

Adapter = Callable[[list[str], dict[str, str]], tuple[list[str], dict[str, str]]]
"""Changes a command's words and its environment variables."""


class Run(Protocol):
    def __call__(self, wrapper: Sequence[str] = (), adapted: Adapter | None = None) -> Finished:
        """Run the command, after the words of `wrapper`."""


_CALLERS = 24
"""Callgrind tells a function's calls apart by so many of its callers, which makes them stacks."""
_CALLGRIND_FLAGS = (
    *(f"--separate-callers={_CALLERS}", "--separate-recs=1", "--show-below-main=yes"),
    *("--compress-strings=no", "--compress-pos=no"),
)
# A lone `'` parts a function from its caller. Rust's lifetimes and C++'s lambdas have others.
_BEFORE_CALLER = re.compile(r"(?<![<&, ])'(?![>(,])")


@contextlib.contextmanager
def noting_cpu_use() -> Iterator[CpuUse]:
    """Give the CPU time of the children that end within the block, once the block has ended."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    began_ns, use = time.monotonic_ns(), CpuUse(windows_ns=[], cpu_ms=0, kernel_ms=0)
    yield use
    use["windows_ns"].append((began_ns, time.monotonic_ns()))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    use["kernel_ms"] = (after.ru_stime - before.ru_stime) * 1e3
    use["cpu_ms"] = (after.ru_utime - before.ru_utime) * 1e3 + use["kernel_ms"]


def profiled(asked: Profiling, run: Run, folder: Path, tools: Path) -> tuple[Finished, Profile]:
    """Profile a run. If the profiler fails, the run gets an error."""
    if asked["profiler"] == "callgrind":
        valgrind = [str(tools / "valgrind"), *_CALLGRIND_FLAGS]
        done, _ = callgrind.counted(run, folder, valgrind)
        return done, _callgrind_profile(folder)
    if asked["profiler"] == "perf":
        with noting_cpu_use() as use:
            done = run()
        return done, {"cpu_use": use, "wall_ms": done.wall_ms * (1 - share_of(done.lost))}
    folder.mkdir()
    is_python = asked["profiler"] == "py-spy"
    done = run(adapted=(_with_py_spy if is_python else _with_cupti)(asked, folder, tools))
    if done.error:
        return done, {}
    try:
        if is_python:
            return done, profile_of_command(folder, asked) | {"spied_calls": (1, done.wall_ms)}
        return done, _traced(folder)
    except Unavailable as why:
        done.error, done.stdout, done.stderr = ("skipped", f"could not be profiled: {why}"), "", ""
        return done, {}


def _with_py_spy(asked: Profiling, folder: Path, tools: Path) -> Adapter:
    """Give a Python program a `sitecustomize` that attaches py-spy."""
    shutil.copyfile(py_spy.__file__, folder / "sitecustomize.py")
    frames = "python" if asked["with_native"] is False else "native"
    settings = {py_spy.SETTINGS: f"{asked['rate_hz']} {frames} {tools / 'py-spy'}"}
    return lambda words, variables: (
        [f"{word}:{folder}" if word.startswith("PYTHONPATH=") else word for word in words],
        with_python_path(variables | settings, [str(folder)]),
    )


def _with_cupti(asked: Profiling, folder: Path, tools: Path) -> Adapter:
    """Have the CUDA driver load the library that switches CUPTI on."""
    library = str(tools / cupti_records.INJECTION)
    added = {"CUDA_INJECTION64_PATH": library, "PROVENBENCH_CUPTI_FOLDER": str(folder)}
    return lambda words, variables: (words, variables | added)


def _traced(folder: Path) -> Profile:
    """A run's time is that from its first work on the device to its last, without CUDA's start."""
    timeline = cupti_records.injected_timeline(folder)
    return {"timelines": [timeline], "wall_ms": max(a["end_ns"] for a in timeline) / 1e6}


def _callgrind_profile(folder: Path) -> Profile:
    """Read the instructions of each stack, and the calls of each function."""
    costs, calls = collections.Counter[str](), collections.Counter[str]()
    libraries: dict[str, str] = {}
    for dump in folder.glob("*/*"):
        lines = iter(dump.read_text("utf-8", "replace").splitlines())
        library = context = callee = ""
        for line in lines:
            key, _, value = line.partition("=")
            if key == "ob":
                library = value
            elif key == "fn":
                context = value
                libraries[_BEFORE_CALLER.split(value)[0]] = library
            elif key == "cfn":
                callee = _BEFORE_CALLER.split(value)[0]
            elif key == "calls":
                calls[callee] += int(value.split()[0])
                next(lines)  # the callee's cost, which it lists itself
            elif line[:1].isdigit():
                costs[context] += int([*line.split(), "0"][1])

    def frames_of(context: str) -> list[RawFrame]:
        return [(name, libraries.get(name, "")) for name in _BEFORE_CALLER.split(context)[::-1]]

    stacks = [(frames_of(context), float(cost)) for context, cost in costs.items() if cost]
    return {"stacks": stacks, "call_counts": dict[str, float](calls)}
