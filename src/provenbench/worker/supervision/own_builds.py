"""Makes sure that a case runs its build, and not another copy of the same code.

With a copy from the user's checkout, an installed package or a folder that builds share, every
commit would run the same code, and a slower commit would be called `same`.
"""

import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from provenbench.files.shipped import PACKAGE
from provenbench.model.events import Access
from provenbench.model.job import OwnBuild, PythonBuild
from provenbench.model.workload import Workload
from provenbench.worker.observation import modules
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision.children import Finished

Accesses = Sequence[tuple[Access, str]]
_READING = ("run", "read", "updated")
_CODE_SUFFIXES = (
    *modules.MODULE_SUFFIXES,
    *(".a", ".o", ".jar", ".class", ".wasm", ".sh", ".pl", ".pm", ".rb", ".lua", ".jl", ".R"),
    *(".js", ".mjs", ".cjs", ".ts", ".php", ".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh"),
    *(".cl", ".f", ".f90", ".rs", ".go", ".java"),
)


def require_used(build: PythonBuild, workload: Workload) -> None:
    """Raise ImportError unless a Python workload's process ran code of its build."""
    files = {
        name: Path(file)
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
    built = {name for name, file in files.items() if file.is_relative_to(build["folder"])}
    offered = {module.name for module in pkgutil.iter_modules(build["python_path"])}
    for name in sorted(offered & files.keys() - built - sys.stdlib_module_names - {"__main__"}):
        raise ImportError(f"`{name}` came from {files[name].parent}, and not from the build")
    if not built and "build_folder" not in vars(workload):
        raise ImportError(
            "the workload imported nothing from its build, and did not use `self.build_folder`; "
            "name the folder to import from in the build's `python_path`"
        )


def misuse_by_command(
    build: OwnBuild, observer: Observer, stdin: Path, done: Finished
) -> str | None:
    """Say how the command that was observed last went past its build, as the end of a sentence."""
    accesses = observer.last_accesses
    why = other_copy_read(build, accesses) or _installed_copy_imported(build, accesses)
    with_prepare: Accesses = [*observer.accesses, ("read", str(stdin))]
    if not why and not done.error and observer.is_complete and _is_unused(build, with_prepare):
        return "used nothing of its build, so all commits would give one result; use `{build}`"
    return why


def other_copy_read(build: OwnBuild, accesses: Accesses) -> str | None:
    """Say which file a process read in place of its build's, as the end of a sentence."""
    read = _real_paths(accesses, _READING)
    for name, written_ns in build["written_outside"].items():
        if (file := Path(name).resolve()) in read and _modified_ns(file) != written_ns:
            return (
                f"read `{name}`, which its build wrote outside the build's folder and another "
                "build has replaced. Make each build write into `{build}`"
            )
    if not build["checkout"]:
        return None
    if copy := _checkout_copy(build, accesses):
        in_build = os.path.relpath(Path(build["tree"], copy), build["folder"])
        return (
            f"read the checkout's `{copy}` in place of the build's, so every commit would give "
            f"the same result. Make it read `{{build}}/{in_build}`; if the checkout's file is "
            "meant, name it after `{study}/` or list it under `files`"
        )
    return None


def _installed_copy_imported(build: OwnBuild, accesses: Accesses) -> str | None:
    """Say which of the build's Python modules a command took from an installed package."""
    if not build["checkout"]:
        return None
    folder = Path(build["folder"])
    imported = modules.imported(accesses)
    offered = {m.name for m in pkgutil.iter_modules([str(folder / "src"), str(folder)])}
    offered -= {n for place in imported if place.is_relative_to(folder) for n in imported[place]}
    for place, names in imported.items():
        if place.name.endswith("-packages") and (taken := names & offered):
            return (
                f"imported `{min(taken)}` from {place}, and not from the build, so every commit "
                "would give the same result. Put the build's folder on `PYTHONPATH`"
            )
    return None


def _is_unused(build: OwnBuild, accesses: Accesses) -> bool:
    """Tell whether a case touched nothing that the build of its commit holds or made."""
    touched = _real_paths(accesses, (*_READING, "examined", "followed", "listed"))
    folder, made = Path(build["tree"]).resolve(), map(Path, build["written_outside"])
    is_used = any(path.is_relative_to(folder) for path in touched) or touched.intersection(made)
    return bool(build["checkout"]) and not is_used


def _checkout_copy(build: OwnBuild, accesses: Accesses) -> Path | None:
    """Find a file that was read from the checkout although the build has it, unless it is meant."""
    folder, checkout = Path(build["tree"]).resolve(), Path(build["checkout"] or "").resolve()
    read, run = _real_paths(accesses, _READING), _real_paths(accesses, ["run"])
    written = _real_paths(accesses, ("written", "appended"))
    named = {Path(name).resolve() for name in build["named"]}
    reads_build = any(file.is_relative_to(folder) for file in read)
    for file in sorted(read - written):
        if not file.is_relative_to(checkout) or file.is_relative_to(PACKAGE.resolve()):
            continue
        name = file.relative_to(checkout)
        copy = folder / name
        if ".git" in name.parts or not copy.is_file() or copy.resolve() in (file, *written):
            continue
        is_code = file in run or file.suffix in _CODE_SUFFIXES
        # Today's driver script may run each commit's program. A named folder holds only data.
        is_meant = (
            file in named and reads_build
            if is_code
            else not named.isdisjoint([file, *file.parents])
        )
        # Tools look for their settings in every folder above the build, the checkout among them.
        is_beside = copy.resolve() in read and (not is_code or folder.is_relative_to(file.parent))
        if not is_meant and not is_beside:
            return name
    return None


def _real_paths(accesses: Accesses, kinds: Sequence[str]) -> set[Path]:
    names = {name for access, name in accesses if access in kinds}
    if "read" in kinds:
        names = set(map(modules.source_of, names))
    return {Path(os.path.realpath(name)) for name in names}


def _modified_ns(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None
