"""Records which compilers a build calls, and with which flags, whatever its build system."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from provenbench.model.events import Access
from provenbench.model.measurement import Compiler
from provenbench.model.stacks import Named, compiler_in_banner

_COMPILER = re.compile(
    r"(.*-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran|f95|flang(-new)?|nvcc|hipcc|icx|icpx|ifx"
    r"|nvc|nvc\+\+|nvfortran|rustc)(-[\d.]+)?"
)
_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|c\+\+|cu|hip|ii?|f|for|f\d\d|rs)", re.IGNORECASE)
# What CMake, Autoconf and Meson compile to find out about a compiler.
_TRIAL = re.compile(r"CompilerId|CompilerABI|CMakeTmp|CMakeScratch|conftest\.|meson-private")
_BACK_ENDS = {"GCC": ("cc1", "cc1plus"), "gfortran": ("f951",), "nvcc": ("cicc", "cudafe++")}
"""The programs that a compiler starts when it compiles, and not when it only links."""
MOST_CALLS = 20
_VERSION_TIMEOUT_S = 30
# A file for each call, since long lines of parallel calls would mix in one. Their order has a list
# of its own: file times are too coarse, and process ids come round again.
_WRAPPER = """#!/bin/sh
(
  cd {calls} && call=$$ || exit
  while [ -e $call ]; do call=$call+; done
  printf '%s\\0' {name} "$@" > $call && echo $call >> order
) || exit
PATH={path} exec {real} "$@"
"""


def is_compiler(name: str) -> bool:
    return bool(_COMPILER.fullmatch(Path(name).name))


def compilers_on(path: str) -> dict[str, str]:
    folders = [Path(folder) for folder in path.split(os.pathsep) if os.access(folder, os.R_OK)]
    names = {file.name for folder in folders for file in folder.glob("*") if is_compiler(file.name)}
    return {name: found for name in sorted(names) if (found := shutil.which(name, path=path))}


class CompilerLog:
    """Wrapper scripts, first on the PATH, that log their arguments and run the real compiler."""

    def __init__(self, folder: Path, build: Path) -> None:
        """`folder` takes the scripts, and `build` is where the build runs."""
        self._build, self._banners = build, dict[str, str]()
        real_path = os.environ.get("PATH", "")
        self._calls = folder / "calls"
        self._calls.mkdir(parents=True)
        (self._calls / "order").touch()
        self.path = f"{folder}{os.pathsep}{real_path}"
        for name, real in compilers_on(real_path).items():
            values = {"calls": str(self._calls), "name": name, "path": real_path, "real": real}
            quoted = {key: shlex.quote(value) for key, value in values.items()}
            (folder / name).write_text(_WRAPPER.format_map(quoted))
            (folder / name).chmod(0o755)

    def _logged(self, words: list[str]) -> list[list[str]]:
        """Return the words of each call. `words`, the build's command, may itself be a call."""
        calls = [words] if "/" in words[0] and is_compiler(words[0]) else []
        for call in (self._calls / "order").read_text().split():
            calls.append((self._calls / call).read_text(errors="replace").split("\0")[:-1])
        return list(filter(None, calls))

    def compilers(self, words: list[str]) -> list[Compiler]:
        """Return those that were called, with their flags."""
        flags: dict[str, list[str]] = {}
        for name, *rest in self._logged(words):
            flags.setdefault(name, []).append(shlex.join(w for w in rest if w.startswith("-")))
        return [
            {"name": name, "version": self._version(name), "flags": calls[-MOST_CALLS:]}
            for name, calls in ((name, [*dict.fromkeys(used)]) for name, used in flags.items())
        ]

    def made_by(self, words: list[str], accesses: Iterable[tuple[Access, str]]) -> Named:
        """Name the compilers that compiled a source of the build.

        The log has a call's arguments, but only the observed `accesses` show a compiler that was
        called by its path, or by another compiler.
        """
        sources: dict[tuple[str, str], list[str]] = {}
        for name, *rest in self._logged(words):
            if compiler := compiler_in_banner(self._banner(name)):
                sources.setdefault(compiler, []).extend(filter(_SOURCE.fullmatch, rest))
        working = [c for c, files in sources.items() if not all(map(_TRIAL.search, files))]
        ran = [Path(name) for access, name in accesses if access == "run" and shutil.which(name)]
        own = self._calls.parent, self._build
        programs = (p for p in ran if is_compiler(p.name) and not any(map(p.is_relative_to, own)))
        traced = filter(None, (compiler_in_banner(self._banner(str(path))) for path in programs))
        unlogged = [compiler for compiler in traced if compiler not in working]
        has_nvcc = any(path.name in _BACK_ENDS["nvcc"] for path in ran)
        for name, version in dict.fromkeys(unlogged):
            if name not in _BACK_ENDS:
                has_worked = (name, version) not in sources
            else:
                is_only_tried = sources.get((name, version)) and not (has_nvcc and name == "GCC")
                has_worked = not is_only_tried and _ran_back_end(name, version, ran)
            if has_worked:
                working.append((name, version))
        working.sort(key=lambda compiler: (compiler[0] != "nvcc", compiler))
        return {name: " and ".join(v for n, v in working if n == name) for name, _ in working}

    def _version(self, program: str) -> str:
        lines = self._banner(program).splitlines()
        return next((line for line in lines if re.search(r"\d\.\d", line)), "")

    def _banner(self, program: str) -> str:
        """Ask for a compiler's version in the build's folder, where a project may choose it."""
        if program not in self._banners:
            self._banners[program] = ""
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                self._banners[program] = subprocess.run(
                    [program, "--version"],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    cwd=self._build,
                    timeout=_VERSION_TIMEOUT_S,
                ).stdout.decode(errors="replace")
        return self._banners[program]


def _ran_back_end(name: str, version: str, ran: Iterable[Path]) -> bool:
    """Tell whether a compiler's back end ran. GCC keeps it in a folder named after its version."""
    folders = (path.parent.name for path in ran if path.name in _BACK_ENDS[name])
    return any(not f[:1].isdigit() or f"{version}.".startswith(f"{f}.") for f in folders)
