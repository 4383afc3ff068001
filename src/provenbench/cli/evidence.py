"""Commands that add to a study's evidence, or withdraw from it, without measuring."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provenbench.model.errors import Problem


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--reason", metavar="TEXT", help="Why. It is listed wherever the result is.")
@click.option("--undo", is_flag=True, help="Bring the result back.")
@click.pass_obj
def exclude(root: Path, ids: Sequence[str], reason: str | None, undo: bool) -> None:
    """Withdraw a result. `results --all` shows the ids."""
    from provenbench.provenance.probe import now
    from provenbench.records import exclusions
    from provenbench.records.evidence import evidence_of
    from provenbench.report import outputs
    from provenbench.study.loading import load_study

    if undo == bool(reason and reason.strip()):
        raise Problem("give either `--reason TEXT` or `--undo`")
    study = load_study(root)
    with study.results.locked():
        entries, named = evidence_of(study).entries, {}
        for start in ids:
            found = [
                e for e in entries if len(start) >= 4 and e.record.id.startswith(start.lower())
            ]
            if len(found) != 1:
                count = f"{len(found)} results have" if found else "no result has"
                raise Problem(f"{count} the id `{start}`; `provenbench results --all` shows them")
            if undo and found[0].evidence != "excluded":
                raise Problem(f"{found[0].record.id} is not excluded")
            named[found[0].record.id] = found[0]
        for name, entry in named.items():
            if reason and not undo:
                note = exclusions.Exclusion(id=name, reason=reason.strip(), date=now())
                exclusions.exclude(study.results, note)
            else:
                exclusions.restore(study.results, name)
            what = f"{entry.record.workload} {entry.record.case}".strip()
            click.echo(f"{'Restored' if undo else 'Excluded'} {what} on {entry.target}", err=True)
        outputs.write_all(study)


@click.command()
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True, type=Path)
@click.pass_obj
def merge(root: Path, bundles: Sequence[Path]) -> None:
    """Join other machines' bundles into this study. An empty folder becomes a study."""
    from provenbench.bundles.merging import merge_bundles

    for line in merge_bundles(root, bundles):
        click.echo(line, err=True)


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--target", metavar="NAME", help="The system's name.")
@click.option("--device", help="The processor or GPU.")
@click.option("--driver")
@click.option("--date", help="When it was measured.")
@click.option("--label", help="Names a repeat.")
@click.option("--credit", metavar="TEXT", help="Who measured it, and where it was published.")
@click.option("--workload", metavar="NAME", help="Default for a CSV: the file's name.")
@click.option("--unit", help="For a CSV whose headings have none.")
@click.option("--better", type=click.Choice(["lower", "higher"]))
@click.option("--value", metavar="COLUMN", multiple=True, help="A CSV's column of figures.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="A CSV's column to leave out.")
@click.option("--decimal", type=click.Choice(["point", "comma"]))
@click.pass_obj
def import_(root: Path, /, files: Sequence[str], **flags: Any) -> None:
    """Add other tools' results, as historical and unverified rows.

    It reads the Phoronix Test Suite's XML, the JSON of Google Benchmark, nvbench, hyperfine and
    pytest-benchmark, benchdnn logs and CSV. An empty folder becomes a study.
    """
    from provenbench import importers
    from provenbench.files.disk import write_whole
    from provenbench.files.layout import CONFIG
    from provenbench.records.store import Store
    from provenbench.report import outputs
    from provenbench.report.terminal import printable
    from provenbench.study.config import Import
    from provenbench.study.loading import load_study

    read = [importers.read_file(Path(), Import.model_construct(file=f, **flags)) for f in files]
    if not (root / CONFIG).exists():
        write_whole(root / CONFIG, "targets: {}\nworkloads: {}\n")
    study = load_study(root)
    with study.results.locked():
        for file, (records, left_out) in zip(files, read, strict=True):
            new = Store(study.results).add_new(records)
            failed = sum(record.status != "unverified" for record in records)
            click.echo(
                f"{file}: {len(records)} results, {failed} with no figure, {new} new", err=True
            )
            for note in left_out:
                click.echo(printable(f"  left out: {note}"), err=True)
        outputs.write_all(study)
    click.echo("`provenbench results --all` and results/report.html show them.", err=True)


COMMANDS = [exclude, merge, import_]
