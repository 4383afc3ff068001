"""Finds the table in a CSV file as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Callable

_SEPARATORS = ",;\t|"
Line = tuple[int, list[str]]


def find_table(text: str, is_header: Callable[[list[str]], bool]) -> tuple[list[str], list[Line]]:
    """Return the header, and each row below it with its line number. Skip titles and blanks."""
    stated = re.match(r'"?sep=(.)', text)
    tables = []
    for separator in stated[1] if stated else _SEPARATORS:
        lines = _lines(text[: 2**16], separator, strict=False)[:100]
        # A title may look like a header too, but has fewer cells.
        for index, (_, cells) in enumerate(lines):
            if is_header(cells) and not any(map(is_numeric, cells)):
                tables.append((sum(map(bool, cells)), -index, separator))
    if not tables:
        raise ValueError(
            "no column of values was found. Head one `median`, `value` or with its unit, as "
            "`time_ms`, or name it with `--value COLUMN`"
        )
    _, above, separator = max(tables, key=lambda table: table[:2])
    (_, header), *rows = _lines(text, separator, strict=True)[-above:]
    while not header[-1]:
        header.pop()
    for line, cells in rows:
        loose = [c for i, c in enumerate(cells) if c and (i >= len(header) or not header[i])]
        if len(cells) < len(header) or (loose and loose != cells[:1]):
            raise ValueError(
                f"line {line} does not fit the header's {len(header)} columns: "
                f"`{separator.join(cells)[:80]}`"
            )
    return header, [
        (line, cells[: len(header)]) for line, cells in rows if cells[: len(header)] != header
    ]


def is_numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", cell))


def _lines(text: str, separator: str, *, strict: bool) -> list[Line]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, strict=strict, skipinitialspace=True
    )
    try:
        lines = [(reader.line_num, [_plain(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None
    return [(line, cells) for line, cells in lines if any(cells) and not cells[0].startswith("# ")]


def _plain(cell: str) -> str:
    """Strip the marks that keep a spreadsheet from running a cell or changing its type."""
    return re.sub(r"""^'(?=[=+\-@])|^="(.*)"$""", r"\1", cell.strip())
