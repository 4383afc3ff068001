"""Tables for the terminal."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

_MOST_RICH_LINES = 300  # rich takes a millisecond for each


def console() -> Console:
    """Return a console that interprets no markup, and does not wrap in a pipe."""
    width = None if sys.stdout.isatty() else 10_000
    return Console(markup=False, highlight=False, emoji=False, width=width)


def printable(text: str) -> str:
    """Replace control characters, such as a program's escape sequences, by spaces."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else " " for letter in text)


def print_table(
    headers: Sequence[str], lines: Iterable[Sequence[str | Text]], numeric: Sequence[str] = ()
) -> None:
    """Print a table without its empty columns. The `numeric` ones are aligned right."""
    columns = [(name, cells) for name, *cells in zip(headers, *lines, strict=True) if any(cells)]
    if columns and len(columns[0][1]) > _MOST_RICH_LINES:
        print("\n".join(aligned(columns, numeric)))
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, _ in columns:
        side: JustifyMethod = "right" if name in numeric else "left"
        table.add_column(Text(name), justify=side, no_wrap=name in numeric, overflow="fold")
    for line in zip(*(cells for _, cells in columns), strict=True):
        table.add_row(*(cell if isinstance(cell, Text) else printable(cell) for cell in line))
    console().print(table)


def aligned(
    columns: Iterable[tuple[str, Sequence[str | Text]]], numeric: Sequence[str] = ()
) -> list[str]:
    """Return the lines of a plain table, from each column's heading and cells."""
    padded = []
    for name, cells in columns:
        texts = [name, *map(str, cells)]
        texts = texts if "".join(texts).isprintable() else list(map(printable, texts))
        pad, width = str.rjust if name in numeric else str.ljust, max(map(len, texts))
        padded.append([pad(text, width) for text in texts])
    return list(map(str.rstrip, map("  ".join, zip(*padded, strict=True))))
