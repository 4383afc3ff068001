"""Commands that set a study up."""

import shutil
from pathlib import Path

import click

from provenbench.files import shipped
from provenbench.files.layout import CONFIG
from provenbench.model.errors import Problem, suggest


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--example", metavar="NAME", help="Start from a shipped example.")
def init(folder: Path, example: str | None) -> None:
    """Make a study that runs as it is."""
    from provenbench.files.digests import files_under
    from provenbench.study.scaffold import PROFILE, write_scaffold

    copies = {name: shipped.ROOT / name for name in (CONFIG, "config/config.schema.json")}
    if example is not None:
        examples = {
            p.parent.parent.name: p.parent.parent
            for p in sorted(shipped.ROOT.glob(f"examples/*/{CONFIG}"))
        }
        if example not in examples:
            raise Problem(f"no such example `{example}`; {suggest(example, examples)}")
        for path in files_under(examples[example]):
            name = path.relative_to(examples[example])
            if name.parts[0] not in ("results", ".snakemake", "Snakefile"):
                copies[str(name)] = path
    for taken in (*copies, PROFILE, "Snakefile"):
        if (folder / taken).exists():
            raise Problem(f"{folder / taken} exists already; nothing was written")
    for relative, source in copies.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / relative)
    write_scaffold(folder)
    click.echo(f"Made {folder}. Edit its {CONFIG}, and run `provenbench run` there.", err=True)


@click.command()
@click.argument("environment", metavar="[ENV]", required=False)
@click.option(
    "--platform", type=click.Choice(["linux-64", "linux-aarch64"]), help="Default: this machine's."
)
@click.pass_obj
def lock(root: Path, environment: str | None, platform: str | None) -> None:
    """Resolve an environment again, and pin it by hash. Default: all of the study's own."""
    import dataclasses

    from provenbench.environments import solve
    from provenbench.environments.definition import HOST, definition_files, find_definition, shown
    from provenbench.files.machine_lock import machine_lock

    root = root.resolve()
    if environment == HOST:
        raise Problem("`host` is this machine's own software, and cannot be locked")
    own = [name for name, path in definition_files(root).items() if path.parent.parent == root]
    try:
        definitions = [
            find_definition(name, root) for name in ([environment] if environment else own)
        ]
    except LookupError as error:
        raise Problem(str(error)) from None
    if not definitions:
        click.echo("The study has no environments of its own; the shipped are locked.", err=True)
    for definition in sorted(definitions, key=lambda definition: definition.depth):
        # A shipped environment is never changed: the study gets a copy, which hides it.
        path = root / shown(definition.path)
        with machine_lock(timed=False):
            packages = solve.lock(dataclasses.replace(definition, path=path), platform)
        if path != definition.path:
            shutil.copyfile(definition.path, path)
        count = len(packages.conda) + len(packages.pip) + len(packages.debian)
        click.echo(f"Locked {count} packages in {shown(path.with_suffix('.lock'))}", err=True)


@click.command()
@click.option("--all", "everything", is_flag=True, help="This study's too.")
@click.option("--dry-run", "-n", is_flag=True, help="Only list them.")
@click.pass_obj
def clean(root: Path, everything: bool, dry_run: bool) -> None:
    """Free the images and caches that this study does not use. Results are never touched."""
    from provenbench.environments import cleaning
    from provenbench.files.machine_lock import machine_lock
    from provenbench.study.loading import load_study

    study = load_study(root) if (root / CONFIG).exists() and not everything else None
    with machine_lock(timed=True):  # no job may be using them
        for line in cleaning.clean(study, dry_run=dry_run):
            click.echo(line)


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from provenbench.study.schema import schema_text

    click.echo(schema_text(), nl=False)


COMMANDS = [init, lock, clean, schema]
