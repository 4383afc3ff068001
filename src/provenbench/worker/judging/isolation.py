"""Keeps the candidates within a confined worker away from the judge, and from each other.

The worker as a whole is already kept from the user's files. Within it, a candidate's process may
write only its own home and temporary folder, so it can change neither the results nor code that
another process loads.
"""

import json
import os
import tempfile
from pathlib import Path

from provenbench.model.judging import CANDIDATE_HOMES, pair_name
from provenbench.worker import landlock

# The worker has these to itself. CUDA writes to both.
_SHARED = (Path("/dev"), Path("/proc"))
# They would lead away from the new home.
_CACHE_VARIABLES = (
    *("PROVENBENCH_CACHE", "XDG_CACHE_HOME", "CUDA_CACHE_PATH"),
    *("TRITON_CACHE_DIR", "TRITON_HOME", "CUPY_CACHE_DIR"),
)


def home_of(problem: str, candidate: str) -> Path | None:
    """Return the folder that keeps a candidate's compiled code, or None if nothing is confined."""
    listing = os.environ.get(CANDIDATE_HOMES)
    if not listing:
        return None
    return Path(json.loads(Path(listing).read_bytes())[pair_name(problem, candidate)])


def isolate(home: Path) -> None:
    """Move this process to a home, and let it write nowhere else but in a new temporary folder."""
    temporary = tempfile.tempdir = tempfile.mkdtemp()
    for name in _CACHE_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(
        HOME=str(home), TMPDIR=temporary, TORCHINDUCTOR_CACHE_DIR=str(home / "inductor")
    )
    os.chdir(temporary)
    landlock.write_only_in([home, Path(temporary), *_SHARED])
