"""Makes sure that a case runs its build, and not another copy of the same code.

With a copy from the user's checkout, an installed package or a folder that builds share, every
commit would run the same code, and a slower commit would be called `same`.
"""

import filecmp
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
        name: file
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
    built = {name for name, file in files.items() if file.startswith(f"{build['folder']}/")}
    offered = {module.name for module in pkgutil.iter_modules(build["python_path"])}
    for name in sorted(offered & files.keys() - built - sys.stdlib_module_names - {"__main__"}):
        raise ImportError(f"`{name}` came from {Path(files[name]).parent}, and not from the build")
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
    copies = _checkout_copies(build, accesses) if build["checkout"] else []
    if not copies:
        return None
    # A named script is refused only for reading nothing of the build, and another file says why.
    named = {Path(name).resolve() for name in build["named"]}
    file = min(copies, key=lambda file: file in named)
    relative = file.relative_to(Path(build["checkout"] or "").resolve())
    advice = _advice(Path(build["tree"], relative), Path(build["folder"]), is_named=file in named)
    return (
        f"read the checkout's `{relative}` in place of the build's, so the result may not be "
        f"that commit's. {advice}"
    )


def _advice(copy: Path, folder: Path, *, is_named: bool) -> str:
    """Say how to make a case read `copy`, a file of the build in `folder`."""

    def shown(path: Path) -> str:
        return f"{{build}}/{os.path.relpath(path, folder)}".removesuffix("/.")

    if is_named:
        return f"Run `{shown(copy)}`, or make the script use a file under `{{build}}`"
    if copy.suffix in modules.MODULE_SUFFIXES:
        top = next(parent for parent in copy.parents if not (parent / "__init__.py").exists())
        return (
            f"Make Python import from `{shown(top)}`, as with `env PYTHONPATH={shown(top)} python`"
        )
    if copy.suffix in _CODE_SUFFIXES or os.access(copy, os.X_OK):
        return f"Make it use `{shown(copy)}`"
    return (
        f"Make it read `{shown(copy)}`; if the checkout's data is meant, name the file after "
        "`{study}/` or list it under `files`"
    )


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
                "would give the same result. Put `{build}` or `{build}/src` on `PYTHONPATH`"
            )
    return None


def _is_unused(build: OwnBuild, accesses: Accesses) -> bool:
    """Tell whether a case touched nothing that the build of its commit holds or made."""
    touched = _real_paths(accesses, (*_READING, "examined", "followed", "listed"))
    folder, made = Path(build["tree"]).resolve(), map(Path, build["written_outside"])
    is_used = any(path.is_relative_to(folder) for path in touched) or touched.intersection(made)
    return bool(build["checkout"]) and not is_used


def _checkout_copies(build: OwnBuild, accesses: Accesses) -> list[Path]:
    """List the files that were read from the checkout although the build has them, unless meant."""
    tree, checkout = Path(build["tree"]).resolve(), Path(build["checkout"] or "").resolve()
    read, run = _real_paths(accesses, _READING), _real_paths(accesses, ["run"])
    written = _real_paths(accesses, ("written", "appended"))
    named, listed = ({Path(n).resolve() for n in build[key]} for key in ("named", "listed"))
    script_folders = {path.parent for path in named if path.suffix in _CODE_SUFFIXES} - {checkout}
    reads_build = any(file.is_relative_to(tree) for file in read)

    def is_meant(file: Path, copy: Path) -> bool:
        is_listed = not listed.isdisjoint([file, *file.parents])
        if file not in run and file.suffix not in _CODE_SUFFIXES:
            # Tools also look for their settings in every folder above the build.
            return is_listed or copy in read or not named.isdisjoint([file, *file.parents])
        if copy in read and tree.is_relative_to(file.parent):  # such as pytest's conftest.py
            return True
        # Today's script may drive each commit's code, with the listed helpers that lie beside it.
        is_helper = is_listed and not script_folders.isdisjoint(file.parents)
        is_unchanged = is_listed and filecmp.cmp(file, copy, shallow=False)
        return reads_build and (file in named or is_helper or is_unchanged)

    copies = {
        file: (tree / file.relative_to(checkout)).resolve()
        for file in sorted(read - written)
        if file.is_relative_to(checkout) and ".git" not in file.relative_to(checkout).parts
        if not file.is_relative_to(PACKAGE.resolve())
    }
    return [
        file
        for file, copy in copies.items()
        if file.is_file() and copy.is_file() and copy != file and copy not in written
        if not is_meant(file, copy)
    ]


def _real_paths(accesses: Accesses, kinds: Sequence[str]) -> set[Path]:
    names = {name for access, name in accesses if access in kinds}
    if "read" in kinds:
        names = set(map(modules.source_of, names))
    return {Path(os.path.realpath(name)) for name in names}


def _modified_ns(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None
