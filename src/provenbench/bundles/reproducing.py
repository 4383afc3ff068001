"""Makes a study from a bundle, and fits its targets to the reader's machine."""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from provenbench import __version__
from provenbench.bundles.requirements import REQUIREMENTS
from provenbench.bundles.unpacking import unpack_study
from provenbench.bundles.verifying import Bundle
from provenbench.environments.definition import short_path
from provenbench.environments.lockfile import environments_of
from provenbench.environments.runtimes import CONTAINERS, runtime_of
from provenbench.files.disk import write_whole
from provenbench.files.layout import CONFIG, PUBLISHED, cache
from provenbench.files.machine_lock import machine_lock
from provenbench.model.errors import Problem
from provenbench.model.facts import Device
from provenbench.provenance.probe import discover
from provenbench.study.document import Document
from provenbench.study.loading import Study, load_study
from provenbench.worker.discovery import selection


def unpack(bundle: Bundle, folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise Problem(f"{folder} is not empty; nothing was written")
    unpack_study(bundle, folder)
    shutil.copyfile(bundle.bag.path, folder / PUBLISHED)
    for name in bundle.bag.under(f"data/{REQUIREMENTS}/"):
        if not (path := folder / REQUIREMENTS / name).exists():  # the study may have its own
            bundle.bag.extract(f"data/{REQUIREMENTS}/{name}", path)
    for name in bundle.bag.under("data/packages/"):
        member = f"data/packages/{name}"
        bundle.bag.extract(member, cache() / "packages" / bundle.bag.digests[member] / name)
    require_inputs(bundle, folder)


def require_inputs(bundle: Bundle, folder: Path) -> None:
    lacking = [
        f"\n  {name} ({file.why}; SHA-256 {file.sha256})"
        for name, file in bundle.index.withheld.items()
        if not name.startswith(("/", "~"))
    ]
    try:
        load_study(folder)
    except Problem:
        if not lacking:
            raise
        raise Problem(
            f"The study is in {folder}, but the bundle holds these by their hashes alone. Add "
            f"them, run `provenbench run`, then `provenbench compare BUNDLE .`:{''.join(lacking)}"
        ) from None


def code_to_run(bundle: Bundle, study: Study) -> Iterator[str]:
    yield f"Unpacked into {study.root}. Measuring it runs this code, with your permissions:"
    for workload in study.workloads.values():
        entry, locator = workload.entry, workload.source.locator
        commands = [entry.build and entry.build.command, entry.command]
        commands += [check.command for check in entry.check or []]
        parts = [shlex.join(words) for words in commands if words]
        parts += filter(None, (locator.get("file"), entry.library))
        yield f"  {workload.name}: {'; then '.join(parts) or f'the shipped workload {entry.uses}'}"
    for name, environment in environments_of(study).items():
        target = study.config.targets[name]
        where = (
            f"the packages of {short_path(environment.definition.lock_path)}"
            if environment
            else "this machine's own software"
        )
        yield f"  on {name}: {where}" + "".join(f", {n}={v}" for n, v in target.env.items())
    names = bundle.bag.under("data/study/")
    if own := [n for n in names if not n.startswith(("envs/", "config/", "containers/"))]:
        more = f" and {len(own) - 40} more" if len(own) > 40 else ""
        yield f"  with its files: {', '.join(own[:40])}{more}"
    for name in bundle.bag.under(f"data/{REQUIREMENTS}/"):
        yield f"For the packages of a `host` target: pip install -r {REQUIREMENTS}/{name}"
    for name, file in bundle.index.withheld.items():
        yield f"Not in the bundle ({file.why}): {name}, SHA-256 {file.sha256}"
    yield from (f"Its value is not in the bundle: {name}" for name in bundle.index.redacted)
    if bundle.index.provenbench != __version__:
        yield f"It was made with provenbench {bundle.index.provenbench}; this is {__version__}."


def fit_to_this_machine(folder: Path, device_name: str | None) -> list[str]:
    """Rewrite the targets that name the publisher's own device, driver or runtime."""
    study = load_study(folder)
    config = Document(CONFIG).plain(folder / CONFIG)
    notes: list[str] = []

    def change(name: str, key: str, value: object, note: str) -> None:
        config["targets"][name][key] = value
        notes.append(f"{name}: {note}")
        if not (folder / "config/published.yaml").exists():
            shutil.copyfile(folder / CONFIG, folder / "config/published.yaml")
        write_whole(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    for name, target in study.config.targets.items():
        if target.runtime in CONTAINERS and not runtime_of(study, name).works():
            change(name, "runtime", "auto", f"no {target.runtime} here, so another runs its lock")
        if target.slurm:
            change(name, "slurm", None, "it is measured on this machine, not on a cluster")
    study, seen = load_study(folder), {}
    for name, target in study.config.targets.items():
        if target.device:
            with machine_lock(timed=False):
                runtime_of(study, name).build()
                seen[name] = discover(study, name, devices=True)["devices"]
    every = [device for devices in seen.values() for device in devices]
    if device_name and not any(selection.matches({"name": device_name}, d) for d in every):
        raise Problem(f"--device: no `{device_name}` here; found {selection.listing(every)}")
    for name, devices in seen.items():
        target = study.config.targets[name]
        selector = _selector(target.selector or {}, device_name, devices)
        if selector is None and not target.optional:
            change(name, "optional", "true", "no such device here, so it is skipped")
        if selector != target.selector and (selector or device_name):
            note = f"its device is now {selector or device_name}"
            change(name, "device", selector or {"name": device_name}, note)
        if target.require.model_fields_set:
            change(name, "require", None, "this machine's driver is taken, whatever its version")
    return notes


def _selector(
    published: dict[str, str], name: str | None, devices: Sequence[Device]
) -> dict[str, str] | None:
    """Choose a selector that finds one device here. Only `name` can change the device's type."""
    kind = {key: value for key, value in published.items() if key == "type"}
    tried = [published | {"name": name}, {"name": name}] if name else [published, kind or published]
    for selector in tried:
        found = selection.chosen(selector, devices)
        if len(found) > 1:
            raise Problem(f"several devices fit; choose with --device: {selection.listing(found)}")
        if found:
            return selector
    return None
