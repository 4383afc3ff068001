"""Finds the host's profilers, and lends them to a worker in any environment.

A lent profiler is copied into the worker's scratch folder, which every runtime shows. So no lock
needs a profiler, and profiling changes no key.
"""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Collection
from pathlib import Path, PurePath

from provenbench.files.disk import link_or_copy
from provenbench.measure.draft import Draft
from provenbench.model.errors import MachineFault, Problem
from provenbench.model.placeholders import fill_words
from provenbench.model.profile import ProfilerName
from provenbench.worker.discovery.software import cuda_library
from provenbench.worker.profiling import cupti_records

NO_VALGRIND = (
    "Valgrind, whose Callgrind would do instead, is not installed (`apt install valgrind`)"
)
_PYTHON = re.compile(r"python[\d.]*|pytest")
_IGNORES_PYTHONPATH = re.compile(r"-[bBdiOqsuv]*[EIS]\w*")
_ON_NVIDIA = ("cuda", "cupy", "torch", "jax")


def usual_profiler(case: Draft, files: Collection[str] = ()) -> ProfilerName:
    """Choose the profiler of a case that has had its warm-up, which used some `files`."""
    entry = case.workload.entry
    if not entry.command:
        if wraps_a_program(case):
            return "perf"
        if case.backend == "opencl":
            return "opencl"
        if case.backend in _ON_NVIDIA and not case.on_cpu:
            return "cupti"
        return "torch" if case.backend == "torch" else "py-spy"
    has_opencl = any("libnvidia-opencl" in name for name in files)
    if "/dev/nvidia-uvm" in files and not (has_opencl or entry.suite):
        return "cupti"
    is_python = entry.suite == "pytest-benchmark" or (not entry.ranks and _runs_python(case))
    return "py-spy" if is_python else "perf"


def wraps_a_program(case: Draft) -> bool:
    """Tell whether a case is of a shipped workload that runs a program, which times itself."""
    return not case.workload.entry.command and "method" in case.about


def refusal(case: Draft, profiler: ProfilerName) -> str | None:
    """Say why a profiler cannot profile a case, if it cannot."""
    entry = case.workload.entry
    if not entry.command:
        choices = ["perf"] if wraps_a_program(case) else [usual_profiler(case), "py-spy", "perf"]
        return (
            None
            if profiler in choices
            else f"it takes only `{'` or `'.join(dict.fromkeys(choices))}`"
        )
    if entry.ranks and profiler not in ("perf", "cupti"):
        return "only `perf` and `cupti` follow MPI ranks"
    if entry.suite == "nvbench" or (entry.suite and profiler == "cupti"):
        return (
            "a suite's kernels cannot be told from those of its harness. Name one benchmark in a "
            "`command` that has no `suite`"
        )
    if entry.suite and profiler == "callgrind":
        return "a suite chooses its number of iterations by time, so Callgrind's counts would vary"
    return None


def lend(profiler: ProfilerName, folder: Path, *, to_command: bool = False) -> None:
    """Put the host's copy of a profiler in a folder, or raise Problem and say how to get one."""
    folder.mkdir(exist_ok=True)
    if profiler == "py-spy":
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
        if not (program := shutil.which("py-spy", path=path)):
            raise Problem("py-spy, which profiles Python, is not installed: `pip install py-spy`")
        shutil.copy(program, folder)
    elif profiler == "cupti":
        if library := cuda_library("cupti"):  # a Python workload's environment may have one too
            link_or_copy(library, folder / re.sub(r"(\.so\.\d+).*", r"\1", library.name))
        if to_command:
            _build_injection(folder)
    elif profiler == "callgrind":
        if not (files := _callgrind_files()):
            raise Problem(NO_VALGRIND.replace(", whose Callgrind would do instead,", ""))
        tool, *_ = [Path(shutil.copy(file, folder)) for file in files]
        # The tool is static. Valgrind's launcher is not, and may not suit the environment's glibc.
        (launcher := folder / "valgrind").write_text(
            f'#!/bin/sh\nexport VALGRIND_LAUNCHER="$0" VALGRIND_LIB={shlex.quote(str(folder))}\n'
            f'exec {shlex.quote(str(tool))} "$@"\n'
        )
        launcher.chmod(0o755)


def _build_injection(folder: Path) -> None:
    """Build the library that switches CUPTI on in another program, beside CUPTI itself."""
    if not (cupti := next(folder.glob("libcupti.*"), None)):
        raise Problem(cupti_records.MISSING)
    if not (compiler := shutil.which("cc")):
        raise Problem(
            "tracing a command's kernels needs a C compiler on the host: `apt install gcc`"
        )
    words = [compiler, "-shared", "-fPIC", *cupti_records.injection_source(), str(cupti)]
    words += ["-Wl,-rpath,$ORIGIN", "-o", str(folder / cupti_records.INJECTION)]
    if (built := subprocess.run(words, capture_output=True, errors="replace")).returncode:
        raise MachineFault(f"CUPTI's loader could not be built: {built.stderr[-300:]}")


def has_callgrind() -> bool:
    return bool(_callgrind_files())


def _callgrind_files() -> list[Path]:
    """List Callgrind's program and the library that it loads, or nothing without Valgrind."""
    if not (launcher := shutil.which("valgrind")):
        return []
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)
    prefix, name = Path(launcher).resolve().parents[1], f"valgrind/callgrind-{machine}-linux"
    tools = [*prefix.glob(f"lib*/{name}"), *prefix.glob(f"lib/*-gnu/{name}")]
    return [tools[0], tools[0].with_name(f"vgpreload_core-{machine}-linux.so")] if tools else []


def _runs_python(case: Draft) -> bool:
    """Tell whether a command's program is a Python that reads PYTHONPATH, or a script for one."""
    places = {"study": case.study.root, "build": case.built and case.built.folder}
    words = fill_words(case.workload.entry.command or [], {**case.planned.case.stated, **places})
    if words[0] == "env":
        words = [word for word in words[1:] if "=" not in word] or words
    if _PYTHON.fullmatch(PurePath(words[0]).name):
        return not any(map(_IGNORES_PYTHONPATH.fullmatch, words[1:3]))
    script = shutil.which(case.study.root / words[0] if "/" in words[0] else words[0])
    with open(script or os.devnull, "rb") as file:  # noqa: PTH123
        return bool(re.fullmatch(rb"#!.*python[\d.]*\s*", file.readline(300)))
