"""Makes a study from a bundle, marks it as untrusted, and fits its targets to this machine.

Unpacking is atomic, and never writes over an existing file.
"""

import contextlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import yaml

from provenbench import __version__
from provenbench.bundles.bag import is_safe
from provenbench.bundles.metadata import REQUIREMENTS, Withheld
from provenbench.bundles.migrating import migrate
from provenbench.bundles.verifying import Bundle
from provenbench.environments.lockfile import environments_of, relative_name
from provenbench.environments.runtimes import CONTAINERS, runtime_of
from provenbench.files.digests import path_digest
from provenbench.files.disk import is_locked, locked, write_whole
from provenbench.files.layout import CONFIG, PUBLISHED, is_offline_folder, package_folder
from provenbench.model.errors import Problem
from provenbench.model.facts import Device
from provenbench.model.judging import CANDIDATE_AXIS
from provenbench.model.placeholders import names_in
from provenbench.provenance.probe import build_and_discover
from provenbench.study import received
from provenbench.study.cases import axis_values
from provenbench.study.document import Document
from provenbench.study.loading import Study, StudyWorkload, load_study
from provenbench.study.received import is_waived
from provenbench.study.request import write_scaffold
from provenbench.study.stacks import written_out
from provenbench.worker.discovery import selection

_STAGE = ".provenbench-unpacking-"
# Snakemake would run these by itself, or they would pass for this machine's results.
_NEVER_UNPACKED = ("Snakefile", "workflow/Snakefile", "profiles/", "results/", ".snakemake/")
# Top-level names that a bundle may not supply. Snakemake and Matplotlib would load the first four
# unasked, and provenbench writes the rest. Some file systems ignore case, so these are lower case.
_RESERVED = (
    *("snakefile", "profiles", ".snakemake", "matplotlibrc"),
    *("results", PUBLISHED, received.LISTING),
)
_SNAKEFILE_START = """import os
import sys

# This study came from a bundle. Snakemake adds its folder to Python's path, where the bundle's
# files would be imported in place of installed modules.
here = os.path.realpath(workflow.basedir)
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]

from provenbench.study.received import keep_off_python_path

keep_off_python_path(here)

"""


@contextlib.contextmanager
def whole_or_nothing(
    folder: Path, *, must_be_empty: bool = False, optional: Collection[str] = (".gitignore",)
) -> Iterator[Path]:
    """Yield an empty staging folder, whose files move into `folder` once the block has succeeded.

    After an error, such as a full disk, `folder` is as it was. A name that `folder` already has is
    an error too, except for the top-level names in `optional`, where the existing file is kept.
    """
    with contextlib.ExitStack() as undo:
        for missing in [p for p in (*reversed(folder.parents), folder) if not p.exists()]:
            missing.mkdir()
            undo.callback(_remove_if_empty, missing)
        for abandoned in folder.glob(f"{_STAGE}*"):  # left by a process that was killed
            if not is_locked(abandoned):
                shutil.rmtree(abandoned)
        if must_be_empty and any(folder.iterdir()):
            raise Problem(f"{folder} is not empty; nothing was written")
        with tempfile.TemporaryDirectory(prefix=_STAGE, dir=folder) as name, locked(Path(name)):
            yield Path(name)
            with contextlib.ExitStack() as move_back:
                for source, destination in list(_moves(Path(name), folder, optional)):
                    source.rename(destination)
                    move_back.callback(destination.rename, source)
                move_back.pop_all()
        undo.pop_all()


def _moves(stage: Path, folder: Path, optional: Collection[str]) -> Iterator[tuple[Path, Path]]:
    """List the renames that merge `stage` into `folder`. The config is last: it marks a study."""
    for source in sorted(stage.iterdir(), key=lambda path: path.name in Path(CONFIG).parts):
        destination = folder / source.name
        if not os.path.lexists(destination):
            yield source, destination
        elif source.is_dir() and destination.is_dir() and not destination.is_symlink():
            yield from _moves(source, destination, ())
        elif source.name not in optional:
            raise Problem(f"{destination} exists already; nothing was written")


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def unpack_study(bundle: Bundle, stage: Path) -> None:
    """Write a bundle's study into an empty folder, such as the one from `whole_or_nothing`."""
    for name in bundle.bag.under("data/study/"):
        if not name.startswith(_NEVER_UNPACKED):
            bundle.bag.extract(f"data/study/{name}", stage / name)
    for name in bundle.index.stand_ins:
        if is_safe(name) and not name.startswith(_NEVER_UNPACKED):
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).touch()
    if migrate(config := Document(CONFIG).plain(stage / CONFIG)):
        _rewrite_config(stage, config)
    _mark_as_received(bundle, stage)


def _rewrite_config(folder: Path, config: object) -> None:
    """Replace a study's config, and keep the published one beside it."""
    if not (folder / "config/published.yaml").exists():
        shutil.copyfile(folder / CONFIG, folder / "config/published.yaml")
    write_whole(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def _mark_as_received(bundle: Bundle, stage: Path) -> None:
    """Add a Snakefile, profiles, and `confined.txt`, which lists what the code may read.

    `stage` holds the bundle's files, and is inside the folder that they are about to move to.
    """
    for path in list(stage.iterdir()):
        # A bundle's saved image could take the tags of the user's images when it is loaded.
        if path.name.lower() in _RESERVED or is_offline_folder(path):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        # The next two keep the files out of folders from which the user's programs load code.
        elif (final := stage.parent / path.name).is_dir() and path.name != "config":
            raise Problem(f"{final} exists already; nothing was written")
        elif path.name.startswith(".") and stage.parent.resolve() == Path.home().resolve():
            raise Problem(f"the bundle would write {final}; unpack it into an empty folder")
    names = [str(path.relative_to(stage)) for path in stage.rglob("*")]
    withheld = filter(is_safe, bundle.index.withheld)
    to_add = [name for name in withheld if Path(name).parts[0].lower() not in _RESERVED]
    # A path that the folder already has is the user's, so the bundle's code may not read it.
    new = {name for name in (*names, *to_add) if not os.path.lexists(stage.parent / name)}
    topmost = [name for name in new if new.isdisjoint(map(str, Path(name).parents))]
    text = received.listing_text(str(path_digest(bundle.bag.path)), topmost)
    (stage / received.LISTING).write_text(text, "utf-8")
    write_scaffold(stage)
    (stage / "Snakefile").write_text(_SNAKEFILE_START + (stage / "Snakefile").read_text())


_DEFINITION = re.compile(r"(envs|config|containers)/[^/]+\.(ya?ml|lock)")
_MOST_NAMES = 40


def unpack(bundle: Bundle, folder: Path, review: Callable[[Study], None]) -> None:
    """Make a study of a bundle in an empty folder, whole or not at all.

    `review` sees the study before anything is in the folder, and raises to leave it empty.
    """
    with whole_or_nothing(folder, must_be_empty=True) as stage:
        unpack_study(bundle, stage)
        shutil.copyfile(bundle.bag.path, stage / PUBLISHED)
        for name in bundle.bag.under(f"data/{REQUIREMENTS}/"):
            if not (path := stage / REQUIREMENTS / name).exists():  # the study's file comes first
                bundle.bag.extract(f"data/{REQUIREMENTS}/{name}", path)
        if isinstance(study := _loaded(bundle, stage), Study):
            review(study)
        for name in bundle.bag.under("data/packages/"):
            member = f"data/packages/{name}"
            bundle.bag.extract(member, package_folder(bundle.bag.digests[member]) / name)
    if isinstance(study, Problem):
        raise _lacks_inputs(bundle, folder, study)


def require_inputs(bundle: Bundle, folder: Path) -> None:
    if isinstance(study := _loaded(bundle, folder), Problem):
        raise _lacks_inputs(bundle, folder, study)


def _loaded(bundle: Bundle, folder: Path) -> Study | Problem:
    """Load an unpacked study. Return its error if it may only lack files that the user can add."""
    try:
        return load_study(folder)
    except Problem as problem:
        if _lacking(bundle):
            return problem
        raise


def _lacking(bundle: Bundle) -> list[str]:
    files = bundle.index.withheld.items()
    return [f"\n  {n} ({_described(file)})" for n, file in files if not n.startswith(("/", "~"))]


def _lacks_inputs(bundle: Bundle, folder: Path, cause: Problem) -> Problem:
    return Problem(
        f"{cause}\nThe study is in {folder}, but the bundle lacks these files. Add them, run "
        f"`provenbench run`, then `provenbench compare BUNDLE .`:{''.join(_lacking(bundle))}"
    )


def _described(file: Withheld) -> str:
    return f"{file.why}; SHA-256 {file.sha256}" if file.sha256 else file.why


def code_to_run(bundle: Bundle, study: Study) -> Iterator[str]:
    """List everything that measuring a bundle's study would run or fetch."""
    how = "with all your permissions" if is_waived() else "confined to its files, with no network"
    yield f"Measuring this bundle runs the following code, {how}:"
    for workload in study.workloads.values():
        yield f"  {workload.name}:"
        yield from (f"    {line}" for line in _code_of(workload))
    for name, environment in environments_of(study).items():
        where, variables = "this machine's own software", study.config.targets[name].env
        if environment:
            definition = environment.definition
            where = f"the packages of {relative_name(definition.lock_path)}"
            if system := definition.image or (definition.dockerfile and definition.dockerfile.name):
                where += f" on the image from {system}"
            variables = definition.env | variables
        yield f"  on {name}: {where}" + "".join(f", {n}={v}" for n, v in variables.items())
    if packages := bundle.bag.under("data/packages/"):
        yield f"  with packages that the bundle itself brings: {_first_names(packages)}"
    names = bundle.bag.under("data/study/")
    if files := [name for name in names if not _DEFINITION.fullmatch(name)]:
        yield f"  with its files: {_first_names(files)}"
    for name in bundle.bag.under(f"data/{REQUIREMENTS}/"):
        yield f"For the packages of a `host` target: pip install -r {REQUIREMENTS}/{name}"
    for name, file in bundle.index.withheld.items():
        yield f"Not in the bundle: {name} ({_described(file)})"
    for name in bundle.index.redacted:
        yield f"A credential was taken out of the config: {name}"
    if bundle.index.provenbench != __version__:
        yield f"It was made with provenbench {bundle.index.provenbench}; this is {__version__}."


def _code_of(workload: StudyWorkload) -> Iterator[str]:
    """List a workload's steps in their order, and the values that its axes put into them."""
    entry, file = workload.entry, workload.source.locator.get("file")
    steps = [("build", entry.build and entry.build.command)]
    steps += [("test", entry.build and entry.build.test), ("prepare", entry.prepare)]
    steps += [("command", entry.command), *(("check", c.command) for c in entry.check or [])]
    lines = [f"{step}: {shlex.join(words)}" for step, words in steps if words]
    if entry.uses:
        lines.append(f"Python: {file}" if file else f"the shipped workload {entry.uses}")
    named = {"library": entry.library, "stdin": entry.stdin, "problem": entry.problem}
    named["env"] = shlex.join(f"{name}={text}" for name, text in entry.env.items())
    named["MPI ranks, through mpiexec or srun"] = entry.ranks
    lines += [f"{key}: {text}" for key, text in named.items() if text]
    yield from lines
    axes = names_in(" ".join(lines).replace("{*", "{"))
    axes += [CANDIDATE_AXIS] if entry.problem else []
    for axis, values in axis_values(workload.cases).items():
        if axis in axes:
            yield f"where {axis} is: {', '.join(shlex.quote(str(value)) for value in values)}"
    if workload.paths:
        yield f"reading: {_first_names(workload.paths)}"
    for data in workload.datasets.values():
        for name, pinned in data.files.items():
            yield f"data: {name}, fetched from {' or '.join(pinned.sources)}"


def _first_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def fit_to_this_machine(folder: Path, device_name: str | None) -> list[str]:
    """Rewrite the targets that name the publisher's device, driver or runtime."""
    study = load_study(folder)
    config = Document(CONFIG).plain(folder / CONFIG)
    notes: list[str] = []
    if study.config.stacks:  # each environment may see other devices, and need another change
        config["targets"], _ = written_out(Document(CONFIG), config["targets"])
        for name, workload in study.workloads.items():
            if workload.entry.targets:
                config["workloads"][name]["targets"] = workload.targets

    def change(name: str, key: str, value: object, note: str) -> None:
        config["targets"][name][key] = value
        notes.append(f"{name}: {note}")
        _rewrite_config(folder, config)

    for name, target in study.config.targets.items():
        if target.runtime in CONTAINERS and not runtime_of(study, name).works():
            change(name, "runtime", "auto", f"no {target.runtime} here, so another runs its lock")
        if target.slurm:
            change(name, "slurm", None, "it is measured on this machine, not on a cluster")
    study = load_study(folder)
    with_device = (name for name, target in study.config.targets.items() if target.device)
    seen = {name: build_and_discover(study, name)["devices"] for name in with_device}
    every = [device for devices in seen.values() for device in devices]
    named = _named(device_name)
    if named and not any(selection.matches(named, device) for device in every):
        raise Problem(f"--device: no `{device_name}` here; found {selection.listing(every)}")
    for name, devices in seen.items():
        target = study.config.targets[name]
        selector = _selector(target.selector or {}, named, devices)
        if selector is None and not target.optional:
            change(name, "optional", "true", "no such device here, so it is skipped")
        if selector != target.selector and (selector or device_name):
            note = f"its device is now {selector or device_name}"
            change(name, "device", selector or named, note)
        if target.require.model_fields_set:
            change(name, "require", None, "this machine's driver is taken, whatever its version")
    return notes


def _named(device_name: str | None) -> dict[str, str]:
    """Return the selector of `--device`. Only an address tells identical cards apart."""
    is_address = re.fullmatch(r"([0-9a-f]+:){1,2}[0-9a-f]{2}\.\d", device_name or "", re.IGNORECASE)
    return {"pci" if is_address else "name": device_name} if device_name else {}


def _selector(
    published: dict[str, str], named: dict[str, str], devices: Sequence[Device]
) -> dict[str, str] | None:
    """Choose a selector that finds one device here. Only `named` can change the device's type."""
    kind = {key: value for key, value in published.items() if key == "type"}
    tried = [published | named, named] if named else [published, kind or published]
    for selector in tried:
        chosen = selection.chosen(selector, devices)
        if len(chosen) > 1:
            raise Problem(f"several devices fit; choose with --device: {selection.listing(chosen)}")
        if chosen:
            return selector
    return None
