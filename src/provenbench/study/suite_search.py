"""Finds the benchmark suites of a checkout, and writes the config that runs them."""

import ast
import contextlib
import fnmatch
import json
import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from provenbench.model.placeholders import escaped
from provenbench.study.git import run_git
from provenbench.study.suite_programs import programs_built_from

_VENDORED = re.compile(
    r"(^|/)(3rd.?party|third.?party|vendor(ed)?|extern(als?)?|_?deps|site-packages)/", re.IGNORECASE
)
_C_SOURCES = ("*.cc", "*.cpp", "*.cxx", "*.cu")
# For each library of C++: a pattern for its header, and one for a file that defines benchmarks.
_C_SUITES = {
    "gbench": (r"benchmark/benchmark\.h", r"\bBENCHMARK(_[A-Z0-9_]+)? *\(|RegisterBenchmark *\("),
    "nvbench": (r"nvbench/nvbench\.cuh", r"\bNVBENCH_BENCH(_TYPES)? *\("),
}
_NEEDS_INSTALLING = "maturin|mesonpy|scikit.build|version.file|write_to"
"""What a pyproject.toml says if its package has files that only a build makes."""


class FoundSuite(NamedTuple):
    name: str
    suite: str
    command: str
    build: dict[str, str]
    """The keys of `build` other than `ref`."""


def suites_in(folder: Path) -> list[FoundSuite]:
    """Search the files that git tracks. A folder outside any repository has no suite."""
    if not folder.is_dir() or run_git("-C", folder, "rev-parse", "--verify", "HEAD").status:
        return []
    return [*_pytest_suites(folder), *_criterion_suites(folder), *_compiled_suites(folder)]


def config_text(suites: Sequence[FoundSuite]) -> str:
    lines, names = ["workloads:"], set[str]()
    for found in suites:
        name = re.sub(r"[^\w-]+", "-", found.name).strip("-") or "benchmarks"
        while name in names:
            name += "-2"
        names.add(name)
        build = (
            f"{key}: {_quoted(text)}" for key, text in ({"ref": "{commit}"} | found.build).items()
        )
        lines += [f"  {name}:", f"    build: {{{', '.join(build)}}}"]
        lines += [f"    command: {_quoted(found.command)}", f"    suite: {found.suite}"]
        lines.append("    axes: {commit: HEAD}")
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"\w[\w ./=-]*", text) else json.dumps(text, ensure_ascii=False)


def _line(*words: str) -> str:
    return escaped(shlex.join(words))


def _files_with(folder: Path, pattern: str, *globs: str) -> list[str]:
    found = run_git("-C", folder, "grep", "-I", "-l", "-z", "-E", pattern, "--", *globs).output
    return [name for name in found.split("\0") if name and not _VENDORED.search(name)]


def _pytest_suites(folder: Path) -> Iterator[FoundSuite]:
    files = [
        name for name in _files_with(folder, "benchmark", "*.py") if _uses_fixture(folder / name)
    ]
    if not files:
        return
    # A folder also serves commits that have other files, but pytest looks only at usual names.
    paths = {str(PurePosixPath(name).parent) if _has_usual_name(name) else name for name in files}
    tops = [
        p for p in paths if not paths.intersection(map(str, PurePosixPath(p).parents)) or p in files
    ]
    build = {}
    if _files_with(folder, "ext_modules", ":(literal)setup.py"):
        build = {"command": "python3 setup.py build_ext --inplace"}
    elif _files_with(folder, _NEEDS_INSTALLING, ":(literal)pyproject.toml"):
        build = {"command": "pip install --no-deps --target site .", "python_path": "site"}
    yield FoundSuite(
        folder.resolve().name, "pytest-benchmark", _line("pytest", *sorted(tops)), build
    )


def _has_usual_name(path: str) -> bool:
    return any(fnmatch.fnmatch(PurePosixPath(path).name, p) for p in ("test_*.py", "*_test.py"))


def _uses_fixture(path: Path) -> bool:
    with contextlib.suppress(SyntaxError, ValueError, OSError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and node.name.startswith(("test", "bench_")):
                arguments = [*node.args.args, *node.args.kwonlyargs]
                if any(argument.arg == "benchmark" for argument in arguments):
                    return True
    return False


def _criterion_suites(folder: Path) -> Iterator[FoundSuite]:
    sources = set(_files_with(folder, "criterion", "*.rs"))
    for manifest in _files_with(folder, "criterion", "Cargo.toml", "*/Cargo.toml"):
        try:
            crate = tomllib.loads((folder / manifest).read_text("utf-8"))
        except ValueError:  # a template of a manifest
            continue
        home, flags, features = PurePosixPath(manifest).parent, [], set[str]()
        for target in crate.get("bench", []):
            name = target.get("name", "")
            paths = target.get("path", f"benches/{name}.rs"), f"benches/{name}/main.rs"
            if target.get("harness") is False and sources & {str(home / path) for path in paths}:
                flags += ["--bench", name]
                features.update(target.get("required-features", []))
        if flags:
            flags += ["--features", ",".join(sorted(features))] if features else []
            flags += ["--manifest-path", manifest] if home.parts else []
            build = {"command": _line("cargo", "bench", "--no-run", *flags)}
            name = crate.get("package", {}).get("name", "benchmarks")
            yield FoundSuite(name, "criterion", _line("cargo", "bench", *flags), build)


def _compiled_suites(folder: Path) -> Iterator[FoundSuite]:
    suite_of = {
        source: suite
        for suite, (header, definition) in _C_SUITES.items()
        if _files_with(folder, header)
        for source in _files_with(folder, definition, *_C_SOURCES)
    }
    for program in programs_built_from(folder, list(suite_of)) if suite_of else ():
        command = f"{{build}}/{_line(program.path)}"
        build = {"command": program.build_command}
        yield FoundSuite(PurePosixPath(program.path).name, suite_of[program.source], command, build)
