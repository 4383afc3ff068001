"""Runs untrusted code with no access to the user's files, variables, network or processes.

A `Confinement` says what one worker may use. Docker and Apptainer enforce that themselves. On
`host` and in a `prefix`, `local` starts the worker in namespaces (`first_process`), or else under
Landlock and seccomp (`restricted`).
"""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from provenbench.model.errors import Problem


@dataclass(frozen=True)
class Confinement:
    """What a confined worker gets besides its scratch folder and its environment's software."""

    readable: Sequence[Path]
    shell_variables: Mapping[str, str]
    """The part of the user's shell that a worker on `host` inherits."""
    lasting_home: Path | None = None
    """A home folder that keeps compiled code between workers. Only the same code may use it."""
    candidate_homes: Mapping[str, Path] = field(default_factory=dict)
    """The home folder of each candidate's process, by `model.judging.pair_name`."""


def refusal(cause: str) -> Problem:
    """Make the error for a machine that cannot confine a worker."""
    return Problem(
        f"other people's code cannot be confined: {cause}. To run it with all "
        "your permissions, add `--unconfined`, or set PROVENBENCH_UNCONFINED=1"
    )


def restore_permissions(folder: Path) -> None:
    """Make a finished worker's folders writable, so that deleting them cannot fail.

    After such a failure, older versions of `tempfile` would `chmod` the target of a link.
    """
    with contextlib.suppress(OSError):
        folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
