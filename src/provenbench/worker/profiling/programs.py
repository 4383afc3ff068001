"""Profiles one run of a program: under Callgrind, with py-spy inside, or for the caller's perf."""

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
from provenbench.worker.profiling import py_spy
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
    use = CpuUse(began_ns=time.monotonic_ns(), ended_ns=0, cpu_ms=0, kernel_ms=0)
    yield use
    use["ended_ns"], after = time.monotonic_ns(), resource.getrusage(resource.RUSAGE_CHILDREN)
    use["kernel_ms"] = (after.ru_stime - before.ru_stime) * 1e3
    use["cpu_ms"] = (after.ru_utime - before.ru_utime) * 1e3 + use["kernel_ms"]


def profiled(asked: Profiling, run: Run, folder: Path, tools: Path) -> tuple[Finished, Profile]:
    """Profile a run. If the profiler fails, the run gets an error."""
    if asked["profiler"] == "callgrind":
        valgrind = [str(tools / "valgrind"), *_CALLGRIND_FLAGS]
        done, _ = callgrind.counted(run, folder, valgrind)
        return done, _callgrind_profile(folder)
    if asked["profiler"] == "py-spy":
        return _with_py_spy(run, folder, f"{asked['rate_hz']} {tools / 'py-spy'}")
    with noting_cpu_use() as use:
        done = run()
    return done, {"cpu_use": use, "wall_ms": done.wall_ms * (1 - share_of(done.lost))}


def _with_py_spy(run: Run, folder: Path, settings: str) -> tuple[Finished, Profile]:
    """Run a Python program with a `sitecustomize` that attaches py-spy."""

    def adapted(words: list[str], variables: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        words = [f"{w}:{folder}" if w.startswith("PYTHONPATH=") else w for w in words]
        return words, with_python_path(variables | {py_spy.SETTINGS: settings}, [str(folder)])

    folder.mkdir()
    shutil.copyfile(py_spy.__file__, folder / "sitecustomize.py")
    done = run(adapted=adapted)
    try:
        return done, {} if done.error else profile_of_command(folder)
    except Unavailable as why:
        done.error = "skipped", f"could not be profiled: {why}"
        return done, {}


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
    return {"stacks": stacks, "call_counts": dict(calls)}
