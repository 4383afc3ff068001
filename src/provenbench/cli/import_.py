from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provenbench.cli import options
from provenbench.study.request import StudyFolder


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
@options.study
def import_(folder: StudyFolder, /, files: Sequence[str], **flags: Any) -> None:
    """Add other tools' results, as historical and unverified rows.

    It reads the Phoronix Test Suite's XML, the JSON of Google Benchmark, nvbench, hyperfine and
    pytest-benchmark, benchdnn logs and CSV. An empty folder becomes a study.
    """
    from provenbench.files.disk import write_whole
    from provenbench.files.layout import CONFIG, Results
    from provenbench.files.ownership import require_replaceable
    from provenbench.formats.reading import read_file
    from provenbench.model.errors import Problem
    from provenbench.records.store import Store
    from provenbench.report.text.terminal import printable
    from provenbench.study.config import Import
    from provenbench.sweep.outputs import update_outputs

    read = [read_file(Path(), Import.model_construct(file=f, **flags)) for f in files]
    if not folder.has_config:
        require_replaceable(folder.root / CONFIG)
        Results(folder.root / "results").require_outputs_replaceable(targets=[])
        write_whole(folder.root / CONFIG, "targets: {}\nworkloads: {}\n")
    study = folder.load()
    study.results.require_outputs_replaceable(study.config.targets)
    with study.results.locked():
        store = Store(study.results)
        new = {r.id: r for records, _ in read for r in records if not store.has(r)}
        try:
            store.add_new(list(new.values()))
        except OSError as error:
            raise Problem(f"results/records: {error.strerror}; nothing was imported") from None
        for file, (records, remarks) in zip(files, read, strict=True):
            failed = sum(record.status != "unverified" for record in records)
            added = sum(new.pop(record.id, None) is not None for record in records)
            click.echo(
                f"{file}: {len(records)} results, {failed} with no figure, {added} new", err=True
            )
            for remark in remarks:
                click.echo(printable(f"  {remark}"), err=True)
        update_outputs(study)
    click.echo("`provenbench results --all` and results/report.html show them.", err=True)
