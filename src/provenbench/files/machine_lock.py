"""The machine lock, which keeps other jobs from running during a timed job, across all users."""

import contextlib
import os
import socket
from pathlib import Path

from provenbench.files.disk import locked


def slurm_node() -> str | None:
    """Return the node's name in a Slurm job, and None elsewhere."""
    return os.environ.get("SLURMD_NODENAME")


def machine_lock(*, timed: bool, wait: bool = True) -> contextlib.AbstractContextManager[None]:
    """Lock the machine: exclusively for a timed job, and shared for any other job.

    Without `wait`, a busy machine raises BlockingIOError.
    """
    # Not under TMPDIR, which differs between users and jobs.
    name = os.environ.get("PROVENBENCH_MACHINE_LOCK", "/tmp/provenbench-machine.lock")
    # Where one host is declared as several nodes, each node counts as a machine.
    host, node = socket.gethostname(), slurm_node()
    folder = Path(name if node in (None, host, host.partition(".")[0]) else f"{name}.{node}")
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o755)
    return locked(
        folder, shared=not timed, waiting="Waiting for another job on this machine", wait=wait
    )
