"""The key: a digest of everything that a result depends on.

The *conditions* are known before a case runs, and their digest is the case's *basis*. The key adds
the *uses*: the files and packages that the case was found to need. Neither includes values that
drift, such as the date, load, temperature and present clock speed.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import cast

from provenbench.environments.datasets import digest_of
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes import CONTAINERS, runtime_name
from provenbench.files.digests import digest, path_digest
from provenbench.model.axes import Value
from provenbench.model.facts import Conditions, Machine, file_use
from provenbench.model.placeholders import fill
from provenbench.model.stacks import as_text, named_in_use
from provenbench.provenance import variables, versions
from provenbench.provenance.locked_versions import described_lock, differing_packages
from provenbench.provenance.probe import Facts
from provenbench.provenance.variables import is_withheld
from provenbench.study.checkouts import CHECKOUT_VERSION
from provenbench.study.commands import Build
from provenbench.study.config import WorkloadEntry
from provenbench.study.loading import Study, StudyWorkload
from provenbench.worker import METHOD
from provenbench.worker.discovery import selection

_DEVICE_NAMES = {"name": "device", "type": "device type", "memory_gib": "device memory GiB"}


def machine_conditions(machine: Machine) -> Conditions:
    cpu = machine["cpu"]
    return {
        "cpu": cpu["model"],
        "cpu signature": cpu["signature"],
        "cpu features": cpu["features"],
        "microcode": cpu["microcode"],
        "usable cpus": "+".join(str(kind["usable_cpus"]) for kind in cpu["core_types"]),
        "cpu quota": machine["allowance"]["cpu_quota"],
        "governor": cpu["governor"],
        "cpu boost": cpu.get("boost"),
        "mitigations": digest(cpu["mitigations"])[:12],
        "memory GiB": machine["memory_gib"],
        "memory limit": machine["allowance"]["memory_limit_bytes"],
        "board": machine["board"],
        "kernel": machine["kernel"],
    }


def target_conditions(study: Study, target: str, facts: Facts) -> Conditions:
    """Return a target's conditions, from the present config and the facts of its latest probe."""
    environment = environments_of(study)[target]
    runtime = runtime_name(study, target) or facts.runtime
    device = cast(Conditions, selection.identity(facts.device) or {})
    settings = facts.variables | variables.stated(study.config.targets[target].env)
    nodes = study.config.targets[target].nodes
    return {
        **machine_conditions(facts.machine),
        **({"nodes": nodes} if nodes > 1 else {}),
        **{_DEVICE_NAMES.get(fact, fact): value for fact, value in device.items()},
        "lock": environment.digest if environment else None,
        "runtime": runtime,
        "libc": None if runtime in CONTAINERS else facts.machine["libc"],
        **{f"variable {name}": value for name, value in settings.items()},
    }


def node_conditions(study: Study, target: str, facts: Facts) -> dict[str, object]:
    """Return what must be equal on all the nodes that run a target's jobs."""
    software = versions.shared_by_like_nodes(facts.software)
    return {**target_conditions(study, target, facts), **software}


def workload_conditions(study: Study, workload: StudyWorkload) -> Conditions:
    protocol = workload.protocol
    conditions_of_kind = _command_conditions if workload.entry.command else _source_conditions
    return {
        "method": METHOD,
        **conditions_of_kind(workload),
        **{f"env {name}": value for name, value in variables.stated(workload.entry.env).items()},
        **{f"file {name}": path_digest(study.root / name) for name in workload.entry.files},
        **{f"data {name}": digest_of(dataset) for name, dataset in workload.datasets.items()},
        "protocol processes": "{min} to {max}".format(**protocol["processes"]),
        **{f"protocol {n}": cast(Value, v) for n, v in protocol.items() if n != "processes"},
    }


def _source_conditions(workload: StudyWorkload) -> Conditions:
    entry, source = workload.entry, workload.source
    code = [source.locator["class"], *map(path_digest, source.paths)]
    conditions: Conditions = {"source": digest(code)}
    if entry.problem:
        conditions["problem"] = entry.problem
        conditions |= {f"set {name}": value for name, value in entry.settings.items()}
    elif entry.library:
        conditions |= {"library": entry.library, **_build_conditions(entry)}
    elif entry.build:
        conditions |= _build_conditions(entry)
        conditions["build python path"] = _python_path(entry)
    return conditions


def _python_path(entry: WorkloadEntry) -> str:
    return ":".join(entry.build.python_path if entry.build else ())


def _command_conditions(workload: StudyWorkload) -> Conditions:
    entry = workload.entry
    metrics = {name: rule.model_dump(exclude_none=True) for name, rule in workload.metrics.items()}
    return {
        "command": shlex.join(entry.command or []),
        **({"cwd": entry.cwd} if entry.cwd else {}),
        **({"servers": True} if entry.servers else {}),
        **({"keep": shlex.join(entry.keep)} if entry.keep else {}),
        **({"ranks": entry.ranks} if entry.ranks else {}),
        **({"suite": entry.suite} if entry.suite else {}),
        **({"suite python path": _python_path(entry)} if entry.imports_build else {}),
        "stdin": entry.stdin,
        "prepare": shlex.join(entry.prepare) if entry.prepare else None,
        "metric": digest(metrics),
        "check": digest([check.model_dump(exclude_defaults=True) for check in entry.check or []]),
        "confirm_device": entry.confirm_device,
        **_build_conditions(entry),
    }


def _build_conditions(entry: WorkloadEntry) -> Conditions:
    if not (build := entry.build):
        return dict.fromkeys(("build", "build source", "build ref"))
    stated = {"build source": build.source, "build ref": build.ref}
    stated |= {"build test": shlex.join(build.test)} if build.test else {}
    return {"build": shlex.join(build.command), **stated, "build checkout": CHECKOUT_VERSION}


def key_of(basis: str, uses: Mapping[str, str | None]) -> str:
    return digest([basis, uses])


def differences(
    old: Mapping[str, object],
    new: Mapping[str, object],
    packages: tuple[str | None, str | None] = (None, None),
) -> list[str]:
    """Describe each value that changed, such as `driver 580.1 → 590.2`.

    `packages` are those of the two locks, where they are known.
    """

    def shown(value: object) -> str:
        text = "none" if value is None else str(value)
        if is_withheld(text):
            return "set"
        return text[:8] if len(text) == 64 and " " not in text else text

    def described(name: str) -> str:
        if name == "lock" and old.get(name) and new.get(name):
            then, now = packages
            return described_lock(differing_packages(then, now) if then and now else {})
        if of_library := _library_change(name, old.get(name), new.get(name)):
            return of_library
        before, after = shown(old.get(name)), shown(new.get(name))
        is_opaque = before == after == "set" or name.startswith("state:")
        change = "changed" if is_opaque else f"{before} → {after}"
        is_search = name.partition(":")[0] in versions.SEARCH_KINDS
        subject = versions.folder_and_names(name)[0] if is_search else name
        return f"{subject.replace(':', ' ', 1)} {change}"

    changes = {name: described(name) for name in {**old, **new} if old.get(name) != new.get(name)}
    of_lock = changes.get("lock", "")
    return [text for name, text in changes.items() if name == "lock" or text not in of_lock]


def _library_change(use: str, old: object, new: object) -> str | None:
    """Describe a library's change by its maker's name, such as `cuBLAS 13.1.0 → 13.11.0`."""
    before, after = (named_in_use(use, str(version or "")) for version in (old, new))
    if not (before and after) or before.keys() != after.keys():
        return None
    ((name, then),), (now,) = before.items(), after.values()
    if then != now:
        return f"{name} {then or 'of unknown version'} → {now or 'unknown'}"
    return f"another build of {as_text(after)}" if use != "library:blas" else None


Axes = Mapping[str, Value]


def source_of(build: Build, axes: Axes) -> tuple[str | None, str | None]:
    """Return a build's source folder, relative to the study, and its git revision."""
    source = build.source and os.path.normpath(fill(build.source, {**axes, "study": "."}))
    return source, build.ref and fill(build.ref, axes)


def build_uses(build: Build, axes: Axes, root: Path) -> list[str]:
    source, ref = source_of(build, axes)
    uses = [f"commit:{source} at {ref}" if ref else f"source:{source}"] if source else []
    for command in (build.command, build.test):
        words = [word for word in command if not word.startswith(".")]  # those are in the source
        uses += [file_use(path, root, Path.home()) for path in _paths_named_in(words, axes, root)]
    return uses


def case_uses(entry: WorkloadEntry, axes: Axes, root: Path) -> list[str]:
    """List the uses that the config declares. `provenance.observed` finds all the others."""
    checks = entry.check or []
    commands = [entry.command, entry.prepare, *(check.command for check in checks)]
    paths = [path for words in commands for path in _paths_named_in(words or [], axes, root)]
    for name in (entry.stdin, *(check.against for check in checks)):
        if name and "{build}" not in name:
            paths.append(Path(os.path.normpath(root / fill(name, {**axes, "study": root}))))
    uses = build_uses(entry.build, axes, root) if entry.build else []
    return list(dict.fromkeys(uses + [file_use(path, root, Path.home()) for path in paths]))


def _paths_named_in(words: Iterable[str], axes: Axes, root: Path) -> Iterator[Path]:
    """Yield the paths that follow `{study}/`, and a program such as `./bench`.

    A missing path counts too, so that the case is measured again once the path exists.
    """
    for index, word in enumerate(words):
        if "{build}" in word and "{study}" not in word:
            continue
        texts = [f"{root}/{fill(rest, axes)}" for rest in word.split("{study}/")[1:]]
        # More text may follow a path, as in a list or a shell's command line.
        parts = re.findall(r"""\{study\}/([^\s,:;'"()<>|&]+)""", word)
        texts = list(filter(os.path.exists, texts)) or [f"{root}/{fill(p, axes)}" for p in parts]
        plain = fill(word, axes)
        if not texts and not index and "/" in plain and plain[0] != "/":
            texts = [f"{root}/{plain}"]
        for path in map(Path, map(os.path.normpath, texts)):
            too_long = any(len(os.fsencode(part)) > 255 for part in path.parts)
            if not too_long and not (root / "results").is_relative_to(path):
                yield path
