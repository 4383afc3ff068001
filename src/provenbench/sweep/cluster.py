"""What a target's jobs ask of Slurm, in the resources of Snakemake's executor plugin."""

import re
import shlex
import shutil
import subprocess
from typing import Any

from provenbench.model.errors import MachineFault
from provenbench.provenance import key
from provenbench.provenance.probe import Facts, probe_target
from provenbench.study.config import Slurm, Target
from provenbench.study.loading import Study

_SAFE_JOB_AGE_S = 200  # the plugin asks about its jobs as seldom as every 180 s


def node_of(target: Target) -> str:
    """Return a key that is equal for targets that ask for the same kind of node."""
    return (target.slurm or Slurm()).model_dump_json(exclude={"minutes"})


def resources_of(*targets: Target) -> dict[str, object]:
    """Ask for whole nodes, for the probe too: the CPUs and memory that it sees are in the key.

    The targets ask for the same kind of node, and their job gets the sum of their time limits.
    """
    asked = targets[0].slurm or Slurm()
    minutes = [(target.slurm and target.slurm.minutes) or 0 for target in targets]
    gres, extra = asked.gpus and f"gpu:{asked.gpus}", "--exclusive"
    if asked.gpus and not re.fullmatch(r"[\w.:]+", asked.gpus, re.ASCII):
        # The plugin's `gres` refuses a model such as `a100-80gb`.
        gres, extra = None, f"{extra} --gpus-per-node={shlex.quote(asked.gpus)}"
    if asked.node:
        extra += f" --nodelist={shlex.quote(asked.node)}"
    several = asked.nodes if asked.nodes > 1 else None
    return {
        "slurm_partition": asked.partition,
        "constraint": asked.constraint,
        "gres": gres,
        "slurm_account": asked.account,
        "nodes": several,
        "tasks": several,  # with fewer tasks than nodes, Slurm would give fewer nodes
        "tasks_per_gpu": several and 0,  # or the plugin would ask for `tasks` on each GPU
        "runtime": sum(minutes) if all(minutes) else 0,
        "slurm_extra": extra,
        "mem_mb": 0,  # the partition's own rule, not Snakemake's guess from the inputs' sizes
        # Having this key keeps the job out of an `srun` step, which would get one CPU of the node.
        "mpi": 0,
    }


def follow_jobs_reliably(settings: Any) -> None:
    """Have the plugin ask `sacct` where `squeue` forgets finished jobs soon, or else raise.

    The plugin waits for ever for a job that is no longer listed.
    """
    if not hasattr(settings, "status_command") or not shutil.which("scontrol"):
        return  # another executor
    shown = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True).stdout
    age = re.search(r"^MinJobAge\s*= (\d+)", shown, re.MULTILINE)
    if not age or int(age[1]) >= _SAFE_JOB_AGE_S:
        return
    has_sacct = shutil.which("sacct")
    if has_sacct and re.search(r"^AccountingStorageType\s*= \S+/slurmdbd", shown, re.MULTILINE):
        settings.status_command = "sacct"
    elif has_sacct or int(age[1]):  # 0 means for ever, but the plugin then prefers any `sacct`
        raise MachineFault(
            f"this Slurm has MinJobAge={age[1]} and no accounting for `sacct`, so the sweep could "
            f"miss a job's end and wait for ever. Ask for a MinJobAge of {_SAFE_JOB_AGE_S} or "
            "more, or run a study without `slurm` keys inside one job"
        )


def facts_of_job(study: Study, target: str, probed: Facts) -> Facts:
    """Return the probed facts, with this job's nodes. Raise if the job got other hardware."""
    here = probe_target(study, target)
    changes = [here.problem or here.absent]
    if here.ready and here.facts:
        both = probed, here.facts
        then, now = (key.node_conditions(study, target, facts) for facts in both)
        changes = [*key.differences(then, now)]
    if changes:
        raise MachineFault(
            f"{target}: a job landed on a node that differs from the probed one "
            f"({'; '.join(map(str, changes))}), so nothing was stored; narrow its `constraint`"
        )
    return probed.model_copy(update={"nodes": here.facts.nodes}) if here.facts else probed
