import shutil
from pathlib import Path

import click

from provenbench.model.errors import Problem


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
    from provenbench.environments.lockfile import HOST, definition_files, find_definition
    from provenbench.files.disk import machine_lock
    from provenbench.files.ownership import is_stored_json, require_replaceable

    root = root.resolve()
    if environment == HOST:
        raise Problem("`host` is this machine's own software, and cannot be locked")
    in_study = [name for name, path in definition_files(root).items() if path.parent.parent == root]
    wanted = [environment] if environment else in_study
    try:
        definitions = [find_definition(name, root) for name in wanted]
    except LookupError as error:
        raise Problem(str(error)) from None
    if not definitions:
        click.echo("The study has no environments of its own; the shipped are locked.", err=True)
    for definition in sorted(definitions, key=lambda definition: len(definition.lineage)):
        # A shipped environment is never changed: the study gets a copy, which overrides it.
        path = root.joinpath(*definition.path.parts[-2:])
        lock_path = path.with_suffix(".lock")
        require_replaceable(lock_path, lambda p: is_stored_json(p, "requested"))
        if path != definition.path:
            require_replaceable(path)
        with machine_lock(timed=False):
            packages = solve.lock(dataclasses.replace(definition, path=path), platform)
        if path != definition.path:
            shutil.copyfile(definition.path, path)
        count = len(packages.conda) + len(packages.pip) + len(packages.debian)
        click.echo(f"Locked {count} packages in {lock_path.relative_to(root)}", err=True)
