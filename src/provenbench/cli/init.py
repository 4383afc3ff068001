import os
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
    from provenbench.study.request import PROFILE, write_scaffold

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
    for new_file in (*copies, PROFILE, "Snakefile"):
        if os.path.lexists(folder / new_file):
            raise Problem(f"{folder / new_file} exists already; nothing was written")
    for relative, source in copies.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / relative)
    write_scaffold(folder)
    click.echo(f"Made {folder}. Edit its {CONFIG}, and run `provenbench run` there.", err=True)
