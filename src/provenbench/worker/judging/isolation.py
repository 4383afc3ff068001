"""Keeps the candidates within a confined worker away from the judge, and from each other.

The worker as a whole is already kept from the user's files. Within it, a candidate's process may
write only its own home and temporary folder, so it can change neither the results nor code that
another process loads.
"""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from provenbench.model.judging import CANDIDATE_HOMES, pair_name
from provenbench.worker import landlock

# The worker has these to itself. CUDA writes to both.
_SHARED = (Path("/dev"), Path("/proc"))
# They would lead away from the new home.
_CACHE_VARIABLES = (
    *("PROVENBENCH_CACHE", "XDG_CACHE_HOME", "CUDA_CACHE_PATH"),
    *("TRITON_CACHE_DIR", "CUPY_CACHE_DIR"),
)


def home_of(problem: str, candidate: str) -> Path | None:
    """Return the folder that keeps a candidate's compiled code, or None if nothing is confined."""
    if not (listing := os.environ.get(CANDIDATE_HOMES)):
        return None
    return Path(json.loads(Path(listing).read_bytes())[pair_name(problem, candidate)])


def isolate_candidate(home: Path) -> None:
    """Let this process write only in its home and in a new temporary folder."""
    landlock.write_only_in([home, _move_in(home), *_SHARED])


def isolate_judge(candidate_homes: Sequence[Path]) -> None:
    """Keep the process that runs a problem away from the job's other problems and their results.

    It gets a new home, so that it loads nothing that a candidate compiled.
    """
    landlock.write_only_in([*candidate_homes, _move_in(None), *_SHARED])


def _move_in(home: Path | None) -> Path:
    """Point this process's caches at `home`, and work in a new temporary folder. Return that."""
    tempfile.tempdir = tempfile.mkdtemp()
    temporary = Path(tempfile.tempdir)
    home = home or temporary
    for name in _CACHE_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(
        HOME=str(home), TMPDIR=str(temporary), TORCHINDUCTOR_CACHE_DIR=str(home / "inductor")
    )
    os.environ["TRITON_HOME"] = str(home)  # Triton has read `HOME` if it is loaded already
    # A relative path then reads what it did before, and can also be written.
    entries, working = list(Path.cwd().glob("*")), Path(tempfile.mkdtemp())
    for entry in entries:
        (working / entry.name).symlink_to(entry.resolve())
    os.chdir(working)
    return temporary
