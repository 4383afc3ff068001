"""Rows as CSV, JSON and Markdown. Users' text stays text in each."""

import re
from collections.abc import Sequence
from typing import Any

import pydantic_core

from provenbench.analysis.rows import Row
from provenbench.model.numerals import rounded
from provenbench.study import columns


def as_csv(rows: Sequence[Row]) -> str:
    import pandas as pd

    names = list(rows[0]) if rows else [*columns.LEADING, *columns.TRAILING]
    cells = [[_inert(row[name]) for name in names] for row in rows]
    table = pd.DataFrame(cells, columns=[_inert(name) for name in names], dtype=object)
    return table.to_csv(index=False)


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell):
        return cell if re.fullmatch(r"[-+][\d.]+", cell) else f"'{cell}"
    return cell


def as_json(rows: Sequence[Row]) -> str:
    return pydantic_core.to_json(rows, indent=1, inf_nan_mode="null").decode() + "\n"


def markdown_text(cell: Any) -> str:
    text = rounded(cell, 4) if isinstance(cell, float) else "" if cell is None else str(cell)
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def markdown_table(rows: Sequence[Row], names: Sequence[str]) -> str:
    lines = [map(markdown_text, names), ["---"] * len(names)]
    lines += [[markdown_text(row[name]) for name in names] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_markdown(rows: Sequence[Row]) -> str:
    names = [*columns.LEADING, "status", "evidence", "median", "ci_low", "ci_high", "unit"]
    names += ["throughput", "throughput_unit", "processes", "device", "driver", "date", "reason"]
    return markdown_table(rows, names)
