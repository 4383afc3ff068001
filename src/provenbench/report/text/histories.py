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
    row, at = change.after.row, change.place(change.after) or ""
    others = {name: both for name, both in change.differs.items() if name != "commit"}
    return {
        "workload": row.workload,
        "case": change.case.replace(",", ", "),
        "metric": row.metric,
        "target": row.target,
        "at": f"{at[:10]} {change.subject}" if change.along_commits else at[:19],
        "ratio": rounded(change.ratio),
        "change": {True: "worse", False: "better", None: ""}[change.is_worse],
        "differs": "; ".join(described([others])),
        "note": "" if change.interleaved else APART,
    }
