"""What a case turned out to depend on while it ran: files, packages and libraries.

A use is named `KIND:NAME`. A record holds the version of each (None for one that was missing), and
is current only while they all still hold. docs/records.md lists the kinds.
"""

import re
from pathlib import Path


def short_path(path: Path, study: Path, home: Path) -> str:
    """Write a path in a way that survives moving the study, and holds no user name."""
    if path.is_relative_to(study):
        return str(path.relative_to(study))
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)


def file_use(path: Path, study: Path, home: Path) -> str:
    return f"file:{short_path(path, study, home)}"


def package_use(distribution: str) -> str:
    return "package:" + re.sub(r"[-_.]+", "-", distribution).lower()
