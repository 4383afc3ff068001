"""What a command's case depends on, read from its words."""

import ast
import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from provenbench.environments.runtimes import CONTAINERS
from provenbench.model.axes import Value
from provenbench.model.placeholders import fill
from provenbench.model.uses import file_use, package_use
from provenbench.provenance.probe import Facts
from provenbench.provenance.programs import programs_of
from provenbench.study.commands import Build
from provenbench.study.config import WorkloadEntry

Axes = Mapping[str, Value]


def source_of(build: Build, axes: Axes) -> tuple[str | None, str | None]:
    """Return a build's source folder, relative to the study, and its git revision."""
    source = build.source and os.path.normpath(fill(build.source, {**axes, "study": "."}))
    return source, build.ref and fill(build.ref, axes)


def build_uses(build: Build, axes: Axes, root: Path, facts: Facts | None) -> list[str]:
    source, ref = source_of(build, axes)
    uses = [f"commit:{source} at {ref}" if ref else f"source:{source}"] if source else []
    words = [word for word in build.command if not word.startswith(".")]  # those are in the source
    for path in _named(words, axes, root, facts):
        uses += [file_use(file, root, Path.home()) for file in _with_includes(path, root, set())]
    return uses


def case_uses(entry: WorkloadEntry, axes: Axes, root: Path, facts: Facts | None) -> list[str]:
    """List a case's uses. Without a target's `facts`, list only those within the study."""
    uses = build_uses(entry.build, axes, root, facts) if entry.build else []
    paths = list(_named(entry.command or [], axes, root, facts))
    for check in entry.check or []:
        paths += _named(check.command or [], axes, root, facts)
        if check.against and "{build}" not in check.against:
            paths.append(
                Path(os.path.normpath(root / fill(check.against, {**axes, "study": root})))
            )
    for path in paths:  # grows, as a script's own modules are found
        uses.append(file_use(path, root, Path.home()))
        for module in _imports(path):
            if (own := path.with_name(f"{module}.py")).exists() and own not in paths:
                paths.append(own)
            elif facts and package_use(module) in facts.software:
                uses.append(package_use(module))
    if facts and facts.runtime == "host":
        uses += [f"program:{name}" for name in programs_of(entry, axes)]
    return list(dict.fromkeys(uses))


def _named(words: Iterable[str], axes: Axes, root: Path, facts: Facts | None) -> Iterator[Path]:
    """Yield the paths that words name. A missing one counts: the case reruns once it is there."""
    for index, word in enumerate(words):
        if "{build}" in word and "{study}" not in word:
            continue
        texts = [f"{root}/{fill(rest, axes)}" for rest in word.split("{study}/")[1:]]
        # A path may be followed by more, as in a list or in a line for a shell.
        parts = re.findall(r"""\{study\}/([^\s,:;'"]+)""", word)
        texts = [t for t in texts if os.path.exists(t)] or [  # noqa: PTH110
            f"{root}/{fill(part, axes)}" for part in parts
        ]
        plain = fill(word, axes)
        if not texts and not index and "/" in plain and plain[0] != "/":
            texts = [f"{root}/{plain}"]
        outside = re.sub(r"^-[\w-]*=", "", plain)
        visible = (
            facts and facts.runtime not in CONTAINERS and not re.match(r"/(dev|proc|sys)/", outside)
        )
        if visible and outside.startswith("/") and os.path.isfile(outside):  # noqa: PTH113
            texts.append(outside)
        for path in map(Path, map(os.path.normpath, texts)):
            too_long = any(len(os.fsencode(part)) > 255 for part in path.parts)
            if not too_long and not (root / "results").is_relative_to(path):
                yield path


def _imports(script: Path) -> list[str]:
    names = []
    if script.suffix == ".py":
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            for node in ast.walk(ast.parse(script.read_bytes())):
                if isinstance(node, ast.Import):
                    names += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom) and node.module:
                    names.append(node.module)
    return sorted({name.partition(".")[0] for name in names} - sys.stdlib_module_names)


def _with_includes(path: Path, root: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(path)
    yield path
    if path.is_file() and re.fullmatch(r"\.(c|cc|cpp|cxx|cu|h|hh|hpp|cuh|inc)", path.suffix):
        for name in re.findall(rb'#\s*include\s*"([^"\n\0]{1,200})"', path.read_bytes()):
            for folder in (path.parent, root):
                header = Path(os.path.normpath(folder / os.fsdecode(name)))
                if header.is_file() and header not in seen:
                    yield from _with_includes(header, root, seen)
