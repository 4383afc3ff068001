"""The environment variables as the user had them.

Snakemake sets thread counts in every job. On `host` they would slow a BLAS, and make a figure
depend on `--cores`.
"""

import json
import os

_SAVED = "PROVENBENCH_CALLER_THREADS"
_SET_BY_SNAKEMAKE = (
    *("OMP_NUM_THREADS", "GOTO_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
# Some images set these for old builds of OpenBLAS. They make a current one a weak rival.
_HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def save_variables() -> None:
    """Call it in Snakemake's own process."""
    os.environ[_SAVED] = json.dumps({name: os.environ.get(name) for name in _SET_BY_SNAKEMAKE})


def host_variables() -> dict[str, str]:
    saved = json.loads(os.environ.get(_SAVED, "{}"))
    variables = os.environ | saved | dict.fromkeys((_SAVED, *_HANDICAPS))
    return {name: value for name, value in variables.items() if value is not None}
