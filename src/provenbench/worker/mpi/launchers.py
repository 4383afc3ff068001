"""The words and environment variables with which `mpiexec` and `srun` start a command's ranks.

Settings are variables and not flags. Each MPI ignores the variables of the others, and a value in
the user's `env` wins.
"""

import re
from collections.abc import Mapping

from provenbench.model.job import Allocation, Ranks

STEP_NAME = "provenbench-ranks"
Started = tuple[list[str], dict[str, str]]
"""The words that go before a program, and all of their environment variables."""

_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
_CHOOSES_BINDING = re.compile(r"(OMPI|PRTE)_MCA_\w+_(binding|mapping)_policy|HYDRA_BINDING")
_THREAD_PINNING = ("OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY")
_SRUN_SETTINGS = ("SLURM_MPI_TYPE", "SLURM_CPU_BIND", "SLURM_HINT", "SLURM_DISTRIBUTION")
IN_SEPARATE_CONTAINERS = {
    # The container lacks the folder through which Slurm's PMIx would share its tables.
    "PMIX_MCA_gds": "hash",
    # Each rank has a user namespace, from which it may not read another rank's memory.
    "OMPI_MCA_smsc": "^cma",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "MPIR_CVAR_CH4_CMA_ENABLE": "0",
    "UCX_TLS": "^cma",
    "UCX_POSIX_USE_PROC_LINK": "n",
}
"""The variables of ranks that `srun` starts in a container each."""
_INTERFACES = {"Open MPI": "pmix", "OpenRTE": "pmix", "HYDRA": "pmi2", "Intel(R) MPI": "pmi2"}
"""The `srun --mpi` of each MPI, by a word that its `mpiexec --version` prints."""


def rank_variables(ranks: Ranks, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of each rank, under either launcher."""
    # By default, each rank would start a thread for every core of its node.
    defaults = {"OMP_NUM_THREADS": "1"}
    if ranks["is_oversubscribed"]:  # Open MPI sees neither threads nor a CPU quota
        defaults["OMPI_MCA_mpi_yield_when_idle"] = "1"
    # The job's variables describe its one task. `mpiexec` would count its slots by them.
    kept = {n: v for n, v in variables.items() if not n.startswith("SLURM_") or n in _SRUN_SETTINGS}
    return defaults | kept


def by_mpiexec(ranks: Ranks, variables: Mapping[str, str]) -> Started:
    """Start the ranks on this machine, with the first `mpiexec` of the PATH."""
    defaults = _AS_ROOT | {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    defaults["OMPI_MCA_plm_rsh_agent"] = "false"  # Open MPI 4 fails without ssh, even if unused
    if not any(map(_CHOOSES_BINDING.fullmatch, variables)):
        defaults |= _binding(ranks, variables)
    return ["mpiexec", "-n", str(ranks["count"])], defaults | rank_variables(ranks, variables)


def _binding(ranks: Ranks, variables: Mapping[str, str]) -> dict[str, str]:
    """Leave ranks unbound, since Open MPI would put all threads of a rank on one core.

    Pinned threads need bound ranks, or every rank would pin its threads to the same cores.
    """
    if not _needs_separate_cores(ranks, variables):
        return {
            "OMPI_MCA_hwloc_base_binding_policy": "none",  # Open MPI 4
            "PRTE_MCA_hwloc_default_binding_policy": "none",
            "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        }
    cpus = ranks["cpus_per_rank"]
    return {
        "OMPI_MCA_rmaps_base_mapping_policy": f"slot:PE={cpus}",
        "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": f"slot:PE={cpus}:hwtcpus",
        "HYDRA_BINDING": f"hwthread:{cpus}",
    }


def _needs_separate_cores(ranks: Ranks, variables: Mapping[str, str]) -> bool:
    values = (variables.get(name, "").lower() for name in _THREAD_PINNING)
    is_pinning = any(value not in ("", "false", "none", "disabled") for value in values)
    return is_pinning and ranks["per_node"] > 1 and not ranks["is_oversubscribed"]


def srun_words(
    allocation: Allocation, ranks: Ranks, variables: Mapping[str, str], mpi_version: str
) -> list[str]:
    """Start the ranks as a step of the Slurm job, with an equal share of a node for each rank."""
    words = [allocation["srun"], f"--job-name={STEP_NAME}", "--quiet", "--export=ALL", "--input=0"]
    words += [f"--nodes={ranks['nodes']}", f"--ntasks={ranks['count']}", "--kill-on-bad-exit=1"]
    if not ranks["count"] % ranks["nodes"]:  # otherwise `srun` warns, and ignores this
        words.append(f"--ntasks-per-node={ranks['per_node']}")
    if ranks["is_oversubscribed"] or ranks["per_node"] > allocation["cpus_per_node"]:
        words += ["--overcommit", "--whole", "--cpu-bind=none"]
    else:
        cpus = min(ranks["cpus_per_rank"], allocation["cpus_per_node"] // ranks["per_node"])
        words.append(f"--cpus-per-task={cpus}")
        if _needs_separate_cores(ranks, variables) and "SLURM_CPU_BIND" not in variables:
            words.append("--cpu-bind=threads")
    known = [interface for word, interface in _INTERFACES.items() if word in mpi_version]
    if known and "SLURM_MPI_TYPE" not in variables:
        words.append(f"--mpi={known[0]}")
    return words
