"""Keeps timed jobs apart from all other jobs on a machine, across studies and users."""

import contextlib
import os
from pathlib import Path

from provenbench.disk import locked


def machine_lock(*, timed: bool) -> contextlib.AbstractContextManager[None]:
    """A timed job holds the lock alone; other jobs share it."""
    # Not under TMPDIR, which differs between users and jobs.
    folder = Path(os.environ.get("PROVENBENCH_MACHINE_LOCK", "/tmp/provenbench-machine.lock"))
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o755)
    return locked(folder, shared=not timed, waiting="Waiting for another job on this machine")
