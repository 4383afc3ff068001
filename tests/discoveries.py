"""Remembers what a probe's worker found on the usual targets, which is the same in every test."""

import contextlib
import copy
import os
from unittest import mock

from forking import SERVER

from provenbench.provenance import probe
from provenbench.study import received

_discover = probe.discover
_remembered = {}
_SET_FOR_EVERY_TEST = {"PYTEST_CURRENT_TEST", "PROVENBENCH_MACHINE_LOCK", "DOCKER_HOST"}


def _is_usual(study, target):
    """Tell whether the test has left alone everything that the worker could notice."""
    changed = {name for name, _ in os.environ.items() ^ SERVER.variables.items()}
    return (
        (target.environment == "host" or target.runtime == "prefix")
        and changed <= _SET_FOR_EVERY_TEST
        and set(target.env) <= {"PROVENBENCH_GATE"}
        and not (target.slurm or (study.root / "envs").exists() or received.is_received(study.root))
    )


def _discover_once(study, name, *, devices):
    target = study.config.targets[name]
    if not _is_usual(study, target):
        return _discover(study, name, devices=devices)
    key = target.environment, probe.wants_gpu(target), devices, frozenset(os.sched_getaffinity(0))
    if key not in _remembered:
        _remembered[key] = _discover(study, name, devices=devices)
    return copy.deepcopy(_remembered[key])


def remembered_discoveries():
    if probe.discover is not _discover or os.environ.get("PROVENBENCH_TEST_FRESH"):
        return contextlib.nullcontext()
    return mock.patch.object(probe, "discover", _discover_once)
