"""Ends the ranks that `srun` started. Killing `srun` itself leaves them running."""

import subprocess
import time
from pathlib import Path

from provenbench.model.errors import MachineFault
from provenbench.model.job import Allocation
from provenbench.worker.mpi.launchers import STEP_NAME

_END_WITHIN_S = 120


def end_ranks(allocation: Allocation) -> None:
    """Kill the job's steps that run ranks, and wait until Slurm no longer lists any."""
    variables, deadline = allocation["variables"], time.monotonic() + _END_WITHIN_S

    def slurm(program: str, *words: str) -> "subprocess.CompletedProcess[str]":
        path = Path(allocation["srun"]).with_name(program)
        return subprocess.run([path, *words], env=variables, capture_output=True, text=True)

    while time.monotonic() < deadline:
        listed = slurm("squeue", "--steps", "-h", "-j", variables["SLURM_JOB_ID"], "-o", "%i %j")
        named = (line.partition(" ") for line in listed.stdout.splitlines())
        if steps := [step for step, _, name in named if name == STEP_NAME]:
            slurm("scancel", "--signal=KILL", *steps)
        elif not listed.returncode:
            return
        time.sleep(0.2)
    raise MachineFault(f"Slurm did not end the ranks of a case in {_END_WITHIN_S} s; run again")
