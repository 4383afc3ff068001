"""The uses that the config declares for a case: its build's source, and the files that it names.

All other uses are observed while the case runs; see `provenance.observed`.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from provenbench.model.axes import Value
from provenbench.model.facts import file_use
from provenbench.model.placeholders import fill
from provenbench.study.commands import Build
from provenbench.study.config import WorkloadEntry

Axes = Mapping[str, Value]


def source_of(build: Build, axes: Axes) -> tuple[str | None, str | None]:
    """Return a build's source folder, relative to the study, and its git revision."""
    source = build.source and os.path.normpath(fill(build.source, {**axes, "study": "."}))
    return source, build.ref and fill(build.ref, axes)


def build_uses(build: Build, axes: Axes, root: Path) -> list[str]:
    source, ref = source_of(build, axes)
    uses = [f"commit:{source} at {ref}" if ref else f"source:{source}"] if source else []
    words = [word for word in build.command if not word.startswith(".")]  # those are in the source
    return uses + [file_use(path, root, Path.home()) for path in _paths_named_in(words, axes, root)]


def case_uses(entry: WorkloadEntry, axes: Axes, root: Path) -> list[str]:
    checks = entry.check or []
    commands = [entry.command, entry.prepare, *(check.command for check in checks)]
    paths = [path for words in commands for path in _paths_named_in(words or [], axes, root)]
    for name in (entry.stdin, *(check.against for check in checks)):
        if name and "{build}" not in name:
            paths.append(Path(os.path.normpath(root / fill(name, {**axes, "study": root}))))
    uses = build_uses(entry.build, axes, root) if entry.build else []
    return list(dict.fromkeys(uses + [file_use(path, root, Path.home()) for path in paths]))


def _paths_named_in(words: Iterable[str], axes: Axes, root: Path) -> Iterator[Path]:
    """Yield the paths that follow `{study}/`, and a program such as `./bench`.

    A missing path counts too, so that the case is measured again once the path exists.
    """
    for index, word in enumerate(words):
        if "{build}" in word and "{study}" not in word:
            continue
        texts = [f"{root}/{fill(rest, axes)}" for rest in word.split("{study}/")[1:]]
        # More text may follow a path, as in a list or a shell's command line.
        parts = re.findall(r"""\{study\}/([^\s,:;'"()<>|&]+)""", word)
        texts = [t for t in texts if os.path.exists(t)] or [  # noqa: PTH110
            f"{root}/{fill(part, axes)}" for part in parts
        ]
        plain = fill(word, axes)
        if not texts and not index and "/" in plain and plain[0] != "/":
            texts = [f"{root}/{plain}"]
        for path in map(Path, map(os.path.normpath, texts)):
            too_long = any(len(os.fsencode(part)) > 255 for part in path.parts)
            if not too_long and not (root / "results").is_relative_to(path):
                yield path
