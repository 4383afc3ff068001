"""The environment variables as they were in the user's shell.

Snakemake sets thread counts in every job. On `host` they would slow a BLAS, and make a result
depend on `--cores`.
"""

import json
import os

_SAVED = "PROVENBENCH_CALLER_THREADS"
_SET_BY_SNAKEMAKE = (
    *("OMP_NUM_THREADS", "GOTO_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
# Some images set these for old builds of OpenBLAS. They would slow a current one.
_DROPPED = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def save_variables() -> None:
    """Save the user's thread settings for jobs to read. Call this in Snakemake's own process."""
    os.environ[_SAVED] = json.dumps({name: os.environ.get(name) for name in _SET_BY_SNAKEMAKE})


def host_variables() -> dict[str, str]:
    """Return the variables for a job on `host`: the user's own, without Snakemake's changes."""
    saved = json.loads(os.environ.get(_SAVED, "{}"))
    variables = os.environ | saved | dict.fromkeys((_SAVED, *_DROPPED))
    return {name: value for name, value in variables.items() if value is not None}
