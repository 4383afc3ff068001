"""The versions of the programs that commands run on `host`, where no lock pins them."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.model.axes import Value
from provenbench.model.facts import Software
from provenbench.model.placeholders import fill
from provenbench.study.config import WorkloadEntry
from provenbench.study.loading import Study
from provenbench.worker.supervision.compilers import compilers_on


def programs_of(entry: WorkloadEntry, axes: Mapping[str, Value]) -> list[str]:
    """Name the programs that a case runs, except built ones, whose source is in the key."""
    commands = [entry.command, entry.build and entry.build.command]
    commands += [check.command for check in entry.check or []]
    names = (fill(words[0], axes) for words in commands if words)
    return [name for name in names if "{build}" not in name]


def program_versions(study: Study, target: str, variables: Mapping[str, str]) -> Software:
    names = set()
    for workload in study.workloads_on(target):
        if workload.entry.command or workload.entry.build:
            for case in workload.cases:
                names.update(programs_of(workload.entry, case.stated))
        if workload.entry.build:
            names |= compilers_on(variables.get("PATH", "")).keys()
    return {f"program:{name}": _version(name, study.root, variables) for name in sorted(names)}


def _version(name: str, root: Path, variables: Mapping[str, str]) -> str | None:
    word = fill(name, {"study": root})
    found = root / word if "/" in word else shutil.which(word, path=variables.get("PATH", ""))
    if not found or not Path(found).is_file():
        return None
    path = Path(found).resolve()
    parts = list(_loaded_with(path, variables))
    # A file that the command names is tracked as a file, so only what it loads counts here.
    return f"sha256:{digest(parts if '/' in word else [path_digest(path), *parts])[:12]}"


def _loaded_with(path: Path, variables: Mapping[str, str], depth: int = 0) -> Iterator[object]:
    """Yield the versions of a script's interpreter, or of a binary's shared libraries."""
    with path.open("rb") as file:
        start = file.readline(256)
    if start.startswith(b"#!") and depth < 3:
        for word in start[2:].decode(errors="replace").split():
            if found := shutil.which(word, path=variables.get("PATH", "")):
                yield path_digest(Path(found))
                yield from _loaded_with(Path(found), variables, depth + 1)
    elif start.startswith(b"\x7fELF") and (ldd := shutil.which("ldd")):
        listed = subprocess.run([ldd, path], env=variables, capture_output=True, text=True).stdout
        for library in re.findall(r"=> (/.*) \(0x", listed):
            # Hashing a vendor's gigabyte of kernels would slow every sweep.
            stat = Path(library).stat()
            yield path_digest(Path(library)) if stat.st_size < 2**24 else stat.st_mtime_ns
