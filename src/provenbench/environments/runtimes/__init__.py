"""The runtimes, and the choice between them."""

import pkgutil

from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes.base import PinnedRuntime, Runtime
from provenbench.environments.runtimes.local import Host
from provenbench.files.disk import locked, write_whole
from provenbench.study.loading import Study

# Each runtime's class. A module is imported only when needed, since the Docker SDK loads slowly.
RUNTIMES = {"docker": "docker:Docker", "apptainer": "apptainer:Apptainer", "prefix": "local:Prefix"}
CONTAINERS = ("docker", "apptainer")


def runtime_name(study: Study, target: str) -> str | None:
    """Name a target's runtime. Return None while `auto` has not chosen one."""
    if environments_of(study)[target] is None:
        return Host.name
    if (asked := study.config.targets[target].runtime) != "auto":
        return asked
    kept = study.results.kept_runtime
    name = kept.read_text().strip() if kept.exists() else None
    return name if name in RUNTIMES else None


def runtime_of(study: Study, target: str) -> Runtime:
    """Give a target's runtime. Raise a Problem if that cannot run the target's environment."""
    environment = environments_of(study)[target]
    if environment is None:
        return Host()
    name = runtime_name(study, target) or _choose(study, target)
    if why := _runtime(name).refusal(environment):
        able = [candidate for candidate in RUNTIMES if not _runtime(candidate).refusal(environment)]
        why = f"`{name}` cannot run `{environment.name}`, since {why}; it takes {' or '.join(able)}"
        raise study.document.problem(("targets", target, "runtime"), why)
    if name == "docker" and study.config.targets[target].nodes > 1:
        why = (
            "`srun` cannot start ranks in Docker's containers; set `runtime: apptainer` or `prefix`"
        )
        raise study.document.problem(("targets", target, "slurm", "nodes"), why)
    return _runtime(name)(environment)


def require_confinement(study: Study) -> None:
    """Raise a Problem unless every target can be confined. This stores no choice for `auto`."""
    for target, environment in environments_of(study).items():
        if environment is None:
            Host().require_confinement()
            continue
        asked = study.config.targets[target].runtime
        name = next(n for n in (asked, *RUNTIMES) if n in RUNTIMES and _runtime(n).works())
        _runtime(name)(environment).require_confinement()


def _runtime(name: str) -> type[PinnedRuntime]:
    return pkgutil.resolve_name(f"{__name__}.{RUNTIMES[name]}")  # type: ignore[no-any-return]


def _choose(study: Study, target: str) -> str:
    """Choose a runtime for `auto` and store it, so that a stopped engine cannot change it."""
    with locked(study.results.probe(target).parent):
        name = runtime_name(study, target) or next(n for n in RUNTIMES if _runtime(n).works())
        study.results.require_replaceable([study.results.kept_runtime])
        write_whole(study.results.kept_runtime, f"{name}\n")
    return name
