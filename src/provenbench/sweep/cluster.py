"""What a target's jobs ask of Slurm, in the resources of Snakemake's executor plugin."""

from provenbench.study.config import Slurm, Target


def resources_of(target: Target) -> dict[str, object]:
    """A whole node, for the probe too: the CPUs and memory that it sees are in the key."""
    asked = target.slurm or Slurm()
    return {
        "slurm_partition": asked.partition,
        "constraint": asked.constraint,
        "gres": asked.gpus and f"gpu:{asked.gpus}",
        "slurm_account": asked.account,
        "runtime": asked.minutes or 0,
        "slurm_extra": "--exclusive",
        "mem_mb": 0,  # the partition's own rule, not Snakemake's guess from the inputs' sizes
        # Having this key keeps the job out of an `srun` step, which would get one CPU of the node.
        "mpi": 0,
    }
