"""The Python packages that a `host` target used, which no lock pins, as a file for pip."""

import functools
import importlib.metadata
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from provenbench.analysis.points import grouped
from provenbench.files.layout import slug
from provenbench.model.uses import package_use
from provenbench.records.evidence import Entry, Evidence
from provenbench.report.text.terminal import printable

REQUIREMENTS = "requirements"
_VERSION = re.compile(r"([\w.!]+)(\+[\w.]+)?")


def requirement_files(evidence: Evidence, own_targets: list[str]) -> dict[str, bytes]:
    """Return a file for each target whose current results ran on `host`, and used any."""
    current = (entry for entry in evidence.entries if entry.evidence == "current")
    on_host = (entry for entry in current if not entry.record.provenance.get("lock"))
    files = {}
    for target, entries in grouped(on_host, lambda entry: entry.target).items():
        if lines := list(_lines(entries, is_ours=target in own_targets)):
            heading = f"# What the target {target} used: pip install -r THIS_FILE"
            text = "".join(f"{printable(line)}\n" for line in (heading, *lines))
            files[f"{REQUIREMENTS}/{slug(target).replace('%', '~')}.txt"] = text.encode()
    return files


def _lines(entries: list[Entry], *, is_ours: bool) -> Iterator[str]:
    uses = {use: v for entry in entries for use, v in entry.record.uses.items() if v}
    if is_ours:
        uses = _installed_here(uses) | uses
    for use, version in sorted(uses.items()):
        kind, _, name = use.partition(":")
        if kind == "library":
            yield f"# Not from pip: {name} {version}"
        elif kind == "package" and name != "provenbench":
            yield _requirement(name, version)


def _requirement(name: str, version: str) -> str:
    if not (match := _VERSION.fullmatch(version)):
        return f"{name}  # its version was {version}"
    # No index has a local version such as 2.5.1+cu124 under that name.
    return f"{name}=={match[1]}" + (f"  # the build was {version}" if match[2] else "")


def _installed_here(uses: Mapping[str, str]) -> dict[str, str]:
    """Name the packages that were seen only as files, such as `yaml` for PyYAML.

    A result is current only while those files are unchanged, so today's versions are theirs.
    """
    paths = (PurePath(use) for use in uses if use.startswith("installed:"))
    modules = {p.name.partition(".")[0] for p in paths if p.parent.name.endswith("-packages")}
    names = {name for module in modules for name in _distributions().get(module, [])}
    return {package_use(name): importlib.metadata.version(name) for name in names}


_distributions = functools.cache(importlib.metadata.packages_distributions)
