"""Decides whether a worker is confined, and which files and variables it then gets."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from provenbench.environments.confinement import Confinement, refusal, software
from provenbench.environments.datasets import folder_of
from provenbench.environments.lockfile import environments_of
from provenbench.environments.user_variables import host_variables, shell_variables
from provenbench.files.digests import digest, path_digest
from provenbench.files.layout import cache
from provenbench.files.places import Places
from provenbench.model.judging import Task, pair_name
from provenbench.provenance import variables
from provenbench.provenance.variables import is_withheld
from provenbench.study import received
from provenbench.study.loading import Study
from provenbench.study.problems import code_of
from provenbench.worker import landlock

_NEEDED = re.compile(
    "|".join(software.PATH_VARIABLES)
    + r"|PYTHONPATH|PYTHONNOUSERSITE|PYENV_VERSION|RUSTUP_TOOLCHAIN|TZ"
    + r"|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|ZE_AFFINITY_MASK|MAX_JOBS"
)
"""The environment variables that locate software or choose a device."""
_DATA_SUFFIXES = ".jsonl", ".safetensors"


def for_study(study: Study) -> Confinement | None:
    """Return the confinement of a study from a bundle: its files, its builds and its data sets."""
    if not received.is_confined(study.root):
        return None
    heading = (study.root / received.LISTING).read_text("utf-8").partition("\n")[0]
    return Confinement(readable_in(study), _shell_variables(), _home([str(study.root), heading]))


def readable_in(study: Study) -> list[Path]:
    """List what the code of a study from a bundle may read, beside the installed software."""
    datasets = (data for entry in study.workloads.values() for data in entry.datasets.values())
    return [*received.readable_paths(study.root), study.results.builds, *map(folder_of, datasets)]


def for_candidates(
    study: Study, target: str, pairs: Sequence[tuple[Task, str]], paths: Sequence[Path]
) -> Confinement | None:
    """Return the confinement of (problem, candidate) pairs: their sources and the job's `paths`.

    Each pair's home folder is named by a digest of all the code that runs in its process. So files
    that this code leaves there are only ever loaded by the same code.
    """
    if received.is_waived():
        return None
    if not landlock.version():
        raise refusal("this kernel has no Landlock, which keeps a candidate away from the judge")
    environment = environments_of(study)[target]
    python = environment.digest if environment else sys.prefix
    allowed = Places(readable_in(study) if received.is_received(study.root) else [Path("/")])
    readable, homes = [path for path in paths if path in allowed], {}
    given = {str(path): path_digest(path) for path in readable}
    for task, candidate in pairs:
        sources = code_of(task, candidate)
        if (name := pair_name(task["problem"], candidate)) not in homes:
            code = {str(s): path_digest(s) for s in sources if s.suffix not in _DATA_SUFFIXES}
            homes[name] = _home([python, candidate, code, given])
        readable += [source for source in sources if source in allowed]
    return Confinement(list(dict.fromkeys(readable)), _shell_variables(), None, homes)


def _home(owner: object) -> Path:
    return cache() / "extensions" / digest(["confined", owner])[:16]


def _shell_variables() -> dict[str, str]:
    return software.home_software_variables() | _passed(host_variables())


def inherited_in(study: Study) -> dict[str, str]:
    """Return the shell's variables that a study's jobs on `host` are given."""
    return _passed(shell_variables()) if received.is_confined(study.root) else shell_variables()


def _passed(shell: Mapping[str, str]) -> dict[str, str]:
    """Keep the variables that locate software, and the speed settings that cannot be private."""
    shown = variables.inherited(shell, salt=b"")
    public = {name for name, value in shown.items() if not is_withheld(value)}
    return {n: value for n, value in shell.items() if _NEEDED.fullmatch(n) or n in public}
