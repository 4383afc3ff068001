"""The cells of the tables that `history` prints."""

from provenbench.analysis.changes import APART, Change
from provenbench.analysis.history import Run
from provenbench.model.numerals import rounded
from provenbench.report.text.systems import described


def run_cells(run: Run) -> dict[str, str]:
    records = ", ".join(f"{count} {name}" for name, count in run.records.items())
    shown = {"date": (run.date or "")[:19], "records": records, "changed": "; ".join(run.changed)}
    return {name: str(value or "") for name, value in (vars(run) | shown).items()}


def change_cells(change: Change) -> dict[str, str]:
    row, digits = change.after.row, 10 if change.along_commits else 19
    start, end = (str(change.place(point))[:digits] for point in (change.before, change.after))
    at = end if change.kind == "step" else f"{start} to {end}"
    others = {name: both for name, both in change.differs.items() if name != "commit"}
    return {
        "workload": row.workload,
        "case": change.case.replace(",", ", "),
        "metric": row.metric,
        "target": row.target,
        "kind": change.kind,
        "at": f"{at} {change.subject}" if change.along_commits else at,
        "ratio": rounded(change.ratio),
        "change": change.direction,
        "differs": "; ".join(described([others])),
        "note": "" if change.interleaved else APART,
    }
