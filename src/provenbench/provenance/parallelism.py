"""Works out a case's threads and ranks from its config, its environment and its target's facts."""

from collections.abc import Mapping

from provenbench.environments.lockfile import environments_of
from provenbench.model.axes import Value
from provenbench.model.parallelism import THREAD_VARIABLES, Parallelism, threads_in, usable_cores
from provenbench.model.placeholders import names_in
from provenbench.provenance.probe import Facts
from provenbench.study.config import WorkloadEntry
from provenbench.study.loading import Study
from provenbench.study.scaling import count_in


def parallelism_of(
    study: Study, target: str, facts: Facts, entry: WorkloadEntry, axes: Mapping[str, Value]
) -> Parallelism:
    """Return the threads and ranks of the case that has these axes."""
    stated = study.config.targets[target]
    pinned = None if stated.environment == "host" else environments_of(study)[target]
    inherited = pinned.definition.env if pinned else facts.variables
    threads: float = threads_in({**inherited, **stated.env, **entry.variables(axes)})
    if entry.scaling:
        counting = [entry.ranks or "", *(entry.env.get(name, "") for name in THREAD_VARIABLES)]
        if entry.scaling.axis not in names_in(" ".join(counting)):  # the count is an argument
            threads = max(threads, count_in(axes, entry.scaling.axis) or 1)
    ranks = entry.rank_count(axes) or 1
    return Parallelism(threads, usable_cores(facts.machine), ranks, min(ranks, stated.nodes))
