"""Tables as CSV, JSON and Markdown. Users' text stays text in each."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd
import pydantic_core

from provenbench.analysis.summary import Row, ScalingCells, table_of
from provenbench.model.numerals import rounded
from provenbench.study import columns

_FORMULA = re.compile(r"(?![-+][\d.]+\Z)(\s*[=+\-@]|[\t\r])")


def as_csv(summary: pd.DataFrame) -> str:
    """Return the results table of a summary as CSV."""
    return csv_text(table_of(summary))


def csv_text(table: pd.DataFrame) -> str:
    """Return any table as CSV, with `'` before text that a spreadsheet would run as a formula."""

    def inert(cells: list[object]) -> list[object]:
        risky = {cell for cell in set(cells) if isinstance(cell, str) and _FORMULA.match(cell)}
        return [f"'{cell}" if cell in risky else cell for cell in cells] if risky else cells

    safe = pd.DataFrame({name: inert(table[name].tolist()) for name in table}, dtype=object)
    return safe.set_axis(inert(list(table)), axis=1).to_csv(index=False)


def as_dicts(summary: pd.DataFrame) -> list[dict[str, object]]:
    """Return the results table of a summary as `results --format json` gives it."""
    table = table_of(summary)
    names = list(table.columns)
    return [dict(zip(names, cells, strict=True)) for cells in table.to_numpy().tolist()]


def as_json(value: object) -> str:
    return pydantic_core.to_json(value, indent=1, inf_nan_mode="null").decode() + "\n"


def as_json_line(value: object) -> str:
    return pydantic_core.to_json(value, inf_nan_mode="null").decode() + "\n"


def markdown_text(cell: object) -> str:
    """Format a cell, and escape whatever Markdown would interpret."""
    text = rounded(cell, 4) if isinstance(cell, float) else "" if cell is None else str(cell)
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def markdown_table(names: Sequence[str], lines: Iterable[Iterable[object]]) -> str:
    every = [names, ["---"] * len(names), *lines]
    return "".join(f"| {' | '.join(map(markdown_text, line))} |\n" for line in every)


def as_markdown(rows: Sequence[Row]) -> str:
    names = [*columns.LEADING, "status", "evidence", "median", "ci_low", "ci_high", "unit"]
    names += ["throughput", "throughput_unit", "processes", "device", "driver"]
    names += [*columns.OF_THE_STACK, "date", "reason"]
    lines = [[getattr(row, name) for name in names] for row in rows]
    if any(row.scaling for row in rows):
        after = names.index("unit") + 1
        names[after:after] = columns.OF_SCALING
        for line, row in zip(lines, rows, strict=True):
            line[after:after] = row.scaling or ScalingCells()
    return markdown_table(names, lines)
