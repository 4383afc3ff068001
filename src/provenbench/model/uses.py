"""What a case turned out to depend on while it ran: files, packages and libraries.

A use is named `file:PATH`, `package:NAME`, `library:NAME`, `program:NAME`, `source:FOLDER` or
`commit:FOLDER at REF`. A record holds the version of each (None for one that was missing), and is
current only while they all still hold.
"""

import re
from pathlib import Path


def file_use(path: Path, study: Path, home: Path) -> str:
    """Name a file in a way that survives moving the study, and holds no user name."""
    if path.is_relative_to(study) or not path.is_relative_to(home):
        return f"file:{path.relative_to(study) if path.is_relative_to(study) else path}"
    return f"file:~/{path.relative_to(home)}"


def package_use(distribution: str) -> str:
    return "package:" + re.sub(r"[-_.]+", "-", distribution).lower()
