"""What a target's jobs ask of Slurm, in the resources of Snakemake's executor plugin."""

from provenbench.model.errors import MachineFault
from provenbench.provenance import key
from provenbench.provenance.probe import Facts, probe_target
from provenbench.study.config import Slurm, Target
from provenbench.study.loading import Study


def resources_of(target: Target) -> dict[str, object]:
    """Ask for a whole node, for the probe too: the CPUs and memory that it sees are in the key."""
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


def require_probed_node(study: Study, target: str, probed: Facts) -> None:
    """Raise if the scheduler gave this job other hardware than it gave the probe."""
    here = probe_target(study, target)
    changes = [here.problem or here.absent]
    if here.ready and here.facts:
        then, now = (
            key.target_conditions(study, target, f) | f.software for f in (probed, here.facts)
        )
        changes = [*key.differences(then, now)]
    if changes:
        raise MachineFault(
            f"{target}: a job landed on a node that differs from the probed one "
            f"({'; '.join(map(str, changes))}), so nothing was stored; narrow its `constraint`"
        )
