"""Records which compilers a build calls, and with which flags, whatever its build system."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from provenbench.model.measurement import Compiler

_COMPILER = re.compile(
    r"(.*-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran|flang|nvcc|hipcc|icx|icpx|rustc)(-[\d.]+)?"
)
MOST_CALLS = 20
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

    def __init__(self, folder: Path) -> None:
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

    def compilers(self, words: list[str]) -> list[Compiler]:
        """Return those that were called. `words`, the build's command, may itself be a call."""
        calls = [words] if "/" in words[0] and is_compiler(words[0]) else []
        for call in (self._calls / "order").read_text().split():
            calls.append((self._calls / call).read_text(errors="replace").split("\0")[:-1])
        flags: dict[str, list[str]] = {}
        for name, *rest in filter(None, calls):
            flags.setdefault(name, []).append(shlex.join(w for w in rest if w.startswith("-")))
        return [
            {"name": name, "version": _version(name), "flags": [*dict.fromkeys(used)][-MOST_CALLS:]}
            for name, used in flags.items()
        ]


def _version(name: str) -> str:
    said = subprocess.run([name, "--version"], capture_output=True, text=True, errors="replace")
    return next((line for line in said.stdout.splitlines() if re.search(r"\d\.\d", line)), "")
