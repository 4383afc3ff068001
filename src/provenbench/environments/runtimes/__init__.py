"""The runtimes, and the choice between them."""

import importlib

from provenbench.disk import locked, write_whole
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes.base import Runtime
from provenbench.environments.runtimes.host import Host
from provenbench.study.loading import Study

# Each is in the module of its name, imported only when needed: the Docker SDK is slow to load.
RUNTIMES = {"docker": "Docker", "prefix": "Prefix"}


def runtime_name(study: Study, target: str) -> str | None:
    """None while `auto` has not chosen yet."""
    if environments_of(study)[target] is None:
        return Host.name
    if (asked := study.config.targets[target].runtime) != "auto":
        return asked
    kept = study.results.kept_runtime
    name = kept.read_text().strip() if kept.exists() else None
    return name if name in RUNTIMES else None


def runtime_of(study: Study, target: str) -> Runtime:
    environment = environments_of(study)[target]
    if environment is None:
        return Host()
    name = runtime_name(study, target) or _choose(study, target)
    module = importlib.import_module(f"{__name__}.{name}")
    return getattr(module, RUNTIMES[name])(environment)  # type: ignore[no-any-return]


def _choose(study: Study, target: str) -> str:
    """The study keeps the choice: a stopped engine must not silently rerun all in another."""
    from provenbench.environments.runtimes import docker

    with locked(study.results.folder / ".made"):
        name = runtime_name(study, target) or ("docker" if docker.works() else "prefix")
        write_whole(study.results.kept_runtime, f"{name}\n")
    return name
