"""Remembers what a probe's worker found on the usual targets, which is the same in every test."""

import contextlib
import functools
import json
import os
from unittest import mock

from forking import SERVER

from provenbench.environments.user_variables import shell_variables
from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.provenance import probe
from provenbench.study import received

_discover = probe.discover
_UNNOTICED = {
    *("DOCKER_HOST", "GIT_CONFIG_GLOBAL", "LANG", "PROVENBENCH_GATE"),
    # Importing threadpoolctl, pyopencl and PyTorch's compiler sets these in the test runner.
    *("KMP_DUPLICATE_LIB_OK", "PYOPENCL_HOME", "TORCHINDUCTOR_CACHE_DIR"),
    # Tests give these to their own programs.
    *("BUILD", "SAID", "SIDE", "SLOW", "SUITE_LOG", "WHO"),
}
"""The environment variables that make no difference to what a probe's worker finds."""


def _is_usual(study, target):
    """Tell whether the test has left alone everything that the worker could notice."""
    usual = SERVER.variables
    changed = {name for name, _ in shell_variables().items() - usual.items()}
    changed |= usual.keys() - os.environ.keys()
    has_usual_cache = os.environ.get("PROVENBENCH_CACHE") == usual.get("PROVENBENCH_CACHE")
    return (
        (target.environment == "host" or (target.runtime == "prefix" and has_usual_cache))
        and changed | set(target.env) <= _UNNOTICED
        and not (target.slurm or (study.root / "envs").exists() or received.is_received(study.root))
    )


def _discover_once(folder, study, name, *, devices):
    target = study.config.targets[name]
    # Tests plant stand-ins for GPUs in ways that no environment variable shows.
    if probe.wants_gpu(target) or not _is_usual(study, target):
        return _discover(study, name, devices=devices)
    file = folder / digest([target.environment, devices, sorted(os.sched_getaffinity(0))])
    if not file.exists():
        write_whole(file, json.dumps(_discover(study, name, devices=devices)))
    return json.loads(file.read_text())


def remembered_discoveries(folder):
    """Keep discoveries in a folder, which a test runner shares with its forked commands."""
    if probe.discover is not _discover or os.environ.get("PROVENBENCH_TEST_FRESH"):
        return contextlib.nullcontext()
    return mock.patch.object(probe, "discover", functools.partial(_discover_once, folder))
