"""Asks CMake or Make which programs a checkout builds from some sources, and how.

Both are run on a copy of the checkout, since either may write beside the sources.
"""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from provenbench.files.disk import scratch_folder
from provenbench.model.errors import Problem
from provenbench.study import revisions
from provenbench.study.checkouts import ObjectStore

_OPTION = re.compile(r'\boption\s*\(\s*(\w+)\s+"[^"]*"\s*([^\s)]*)', re.IGNORECASE)
_BUILDS_BENCHMARKS = re.compile(r"(\w+_)?BENCH(MARK(S|ING)?|ES)?|\w*BENCH\w*_(ENABLED?|BUILD)")
_RULE = re.compile(r"^([^\s#:=%]+):(?![=:])(.*)\n((?:[#\t].*\n)*)", re.MULTILINE)
_BUILD_FOLDER = "provenbench-build"
_REMEDY = "Nothing was written; docs/suites.md shows the six lines to write in its place"


class Program(NamedTuple):
    source: str
    """One of the sources that were asked about."""
    path: str
    """Where the program will be, relative to the top of the build."""
    build_command: str


def programs_built_from(folder: Path, sources: Sequence[str]) -> list[Program]:
    """Raise a Problem if no program is known to be built from any of the sources."""
    programs: list[Program] = []
    with scratch_folder() as scratch:
        study, tree = folder.resolve(), scratch / "tree"
        commit = revisions.commit_of(study, ".", "WORKTREE")
        revisions.check_out(study, ".", commit, tree, ObjectStore(scratch / "objects"))
        if (tree / "CMakeLists.txt").exists():
            programs += _by_cmake(tree.resolve(), sources)
        if not programs and any((tree / name).exists() for name in ("Makefile", "GNUmakefile")):
            programs += _by_make(tree, sources)
    if not programs:
        raise Problem(
            f"{folder / sources[0]} has benchmarks, but neither CMake nor Make builds a program "
            f"from that file. {_REMEDY}"
        )
    return programs


def _by_cmake(tree: Path, sources: Sequence[str]) -> Iterator[Program]:
    lists = "".join(path.read_text("utf-8", "replace") for path in _cmake_files(tree))
    off = [name for name, default in _OPTION.findall(lists) if default.upper() != "ON"]
    switches = [f"-D{name}=ON" for name in dict.fromkeys(off) if _BUILDS_BENCHMARKS.fullmatch(name)]
    configure = ["cmake", "-B", _BUILD_FOLDER, "-DCMAKE_BUILD_TYPE=Release", *switches]
    api = tree / _BUILD_FOLDER / ".cmake/api/v1"
    (api / "query").mkdir(parents=True)
    (api / "query/codemodel-v2").touch()
    if (done := _run(configure, tree)).returncode:
        said = " ".join(done.stderr.split())[-600:]
        raise Problem(
            f"`{shlex.join(configure)}` fails in a copy of the checkout: {said}. {_REMEDY}"
        )
    found = {}
    for reply in sorted((api / "reply").glob("target-*.json")):
        target = json.loads(reply.read_bytes())
        matching = [s["path"] for s in target.get("sources", []) if s["path"] in sources]
        if target["type"] == "EXECUTABLE" and matching:
            artifact = tree / _BUILD_FOLDER / target["artifacts"][0]["path"]
            found[target["name"]] = matching[0], os.path.relpath(artifact, tree)
    # With one command for all the programs, their workloads share one build.
    build = ["cmake", "--build", _BUILD_FOLDER, f"-j{os.cpu_count()}", "--target", *found]
    command = shlex.join(["sh", "-c", f"{shlex.join(configure)} && {shlex.join(build)}"])
    return (Program(source, path, command) for source, path in found.values())


def _cmake_files(tree: Path) -> list[Path]:
    return [tree / "CMakeLists.txt", *sorted(tree.glob("cmake/*.cmake"))]


def _by_make(tree: Path, sources: Sequence[str]) -> Iterator[Program]:
    """Read Make's own list of its rules, in which variables are expanded."""
    rules = _run(["make", "--print-data-base", "--question", ".DEFAULT"], tree).stdout
    by_stem = {PurePosixPath(source).stem: source for source in sources}
    found = {}
    for target, prerequisites, recipe in _RULE.findall(rules):
        paths = [PurePosixPath(name) for name in prerequisites.split()]
        stems = [p.stem for p in paths if str(p) in sources or p.suffix == ".o"]
        if not PurePosixPath(target).suffix and (stem := next(filter(by_stem.get, stems), None)):
            output = re.search(r"^\t.*\s-o\s*([^\s$]+)(?!\S)", recipe, re.MULTILINE)
            found[target] = by_stem[stem], output[1] if output else target
    return (
        Program(*found[target], shlex.join(["make", *sorted(found)])) for target in sorted(found)
    )


def _run(words: Sequence[str], folder: Path) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except FileNotFoundError:
        raise Problem(f"the checkout's benchmarks need `{words[0]}`. {_REMEDY}") from None
