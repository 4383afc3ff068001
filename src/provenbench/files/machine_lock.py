"""Keeps timed jobs apart from all other jobs on a machine, across studies and users."""

import contextlib
import os
import socket
from pathlib import Path

from provenbench.files.disk import locked


def slurm_node() -> str | None:
    """Its name, in a job on a cluster's node."""
    return os.environ.get("SLURMD_NODENAME")


def machine_lock(*, timed: bool) -> contextlib.AbstractContextManager[None]:
    """A timed job holds the lock alone; other jobs share it."""
    # Not under TMPDIR, which differs between users and jobs.
    name = os.environ.get("PROVENBENCH_MACHINE_LOCK", "/tmp/provenbench-machine.lock")
    # Where one host is declared as several nodes, Slurm's word on what is a machine holds.
    host, node = socket.gethostname(), slurm_node()
    folder = Path(name + f".{node}" * (node not in (None, host, host.partition(".")[0])))
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o755)
    return locked(folder, shared=not timed, waiting="Waiting for another job on this machine")
