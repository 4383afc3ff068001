from collections.abc import Sequence

import click

from provenbench.cli import options
from provenbench.model.errors import Problem
from provenbench.study.request import StudyFolder


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--reason", metavar="TEXT", help="Why. It is listed wherever the result is.")
@click.option("--undo", is_flag=True, help="Bring the result back.")
@options.study
def exclude(folder: StudyFolder, ids: Sequence[str], reason: str | None, undo: bool) -> None:
    """Withdraw a result. `results --all` shows the ids."""
    from provenbench.provenance.probe import now
    from provenbench.records import store
    from provenbench.records.evidence import evidence_of
    from provenbench.sweep.outputs import update_outputs

    if undo == bool(reason and reason.strip()):
        raise Problem("give either `--reason TEXT` or `--undo`")
    study = folder.load()
    study.results.require_outputs_replaceable(study.config.targets)
    with study.results.locked():
        entries, named = evidence_of(study).entries, {}
        for start in ids:
            matches = [
                e for e in entries if len(start) >= 4 and e.record.id.startswith(start.lower())
            ]
            if len(matches) != 1:
                count = f"{len(matches)} results have" if matches else "no result has"
                raise Problem(f"{count} the id `{start}`; `provenbench results --all` shows them")
            if undo and matches[0].evidence != "excluded":
                raise Problem(f"{matches[0].record.id} is not excluded")
            named[matches[0].record.id] = matches[0]
        for name, entry in named.items():
            if reason and not undo:
                note = store.Exclusion(id=name, reason=reason.strip(), date=now())
                store.exclude(study.results, note)
            else:
                store.restore(study.results, name)
            what = f"{entry.record.workload} {entry.record.case}".strip()
            click.echo(f"{'Restored' if undo else 'Excluded'} {what} on {entry.target}", err=True)
        update_outputs(study)
