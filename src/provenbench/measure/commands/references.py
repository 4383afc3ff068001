"""Compares a file that a command wrote with its reference: arrays, tables of numbers, images."""

import itertools
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.numerals import counted, exponent_precisions, in_e_notation
from provenbench.model.workload import Wrong
from provenbench.worker.gate.accuracy import require
from provenbench.workloads.pfm import read_pfm

_IMAGES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pnm", ".webp")
_VECTOR = 32  # a single line with this many numbers counts as one column
Array = NDArray[Any]

Number = float | Decimal
Cell = Number | str

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?", re.ASCII)
_MAYBE_FORTRAN = re.compile(r'(?<![^\s,;"])[-+]?\d*\.\d*[-+dDqQ][^\s,;"]+')
_DOUBLE_DIGITS = 21  # `%.20e` is the longest usual way to print a double


@dataclass(frozen=True)
class TextTable:
    blocks: list[list[list[Number]]]
    """The numbers of each line, grouped into blocks of lines that have the same columns."""
    words: list[tuple[int, str]]
    """Each word or empty cell, with the count of numbers before it."""

    @property
    def rows(self) -> list[list[Number]]:
        return [row for block in self.blocks for row in block]


@dataclass(frozen=True)
class _Contents:
    numbers: Array
    table: TextTable | None = None
    full_scale: float | None = None
    """For an integer image, the value that full brightness is scaled to."""


def compare_files(name: str, written: Path, reference: Path, tolerance: float) -> float:
    """Return the largest error as a share of the tolerance, or raise Wrong."""
    try:
        expected = _read(reference)
    except (OSError, ValueError, EOFError) as error:
        raise Wrong(f"the reference `{reference.name}` cannot be read: {error}") from None
    try:
        actual = _read(written, reference.suffix)
    except (OSError, ValueError, EOFError) as error:
        raise Wrong(f"`{name}` cannot be read like its reference: {error}") from None
    got, want = actual.numbers, expected.numbers
    if not want.size:
        raise Wrong(f"the reference `{reference.name}` holds no numbers to check")
    if np.squeeze(got).shape != np.squeeze(want).shape:
        raise Wrong(f"`{name}` has the shape {got.shape}, and its reference {want.shape}")
    if actual.table:
        _require_same_text(name, actual.table, expected.table)
    got = got.reshape(want.shape)
    same = (got == want) | ((got != got) & (want != want))  # only NaN differs from itself
    if not tolerance:
        require(same, name, got, want, "must match exactly, since it has no `tolerance`")
        return 0.0
    got, want = (a.astype(complex if a.dtype.kind == "c" else float) for a in (got, want))
    with np.errstate(all="ignore"):
        allowed = tolerance * np.maximum(np.abs(want), _typical_sizes(expected, want))
        # Compared with a NaN or an infinity, any other value gives a share that is NaN or infinite.
        share = np.where(same | (got == want), 0, np.abs(got - want) / allowed)
    why = f"is off by more than the tolerance of {tolerance:g}"
    require(share <= 1, name, got, want, why, np.argmax(share))
    return float(share.max())


def _require_same_text(name: str, got: TextTable, want: TextTable | None) -> None:
    """Require the same words in the same places as the reference, and the same line breaks."""
    for got_word, wanted_word in itertools.zip_longest(got.words, want.words if want else []):
        if got_word != wanted_word:
            raise Wrong(
                f"`{name}` has other words than its reference: {_word(got_word)}, where the "
                f"reference has {_word(wanted_word)}"
            )
    if want and _widths(got) != _widths(want):
        raise Wrong(f"`{name}` has another shape than its reference: its lines break elsewhere")


def _word(word: tuple[int, str] | None) -> str:
    if word is None:
        return "no more"
    text = f"`{word[1][:40]}`" if word[1] else "an empty cell"
    return f"{text} after {counted(word[0], 'number')}"


def _widths(table: TextTable) -> list[int]:
    """Count each line's numbers. A single column counts the same as a single row."""
    widths = [len(row) for row in table.rows]
    return [len(widths)] if set(widths) == {1} else widths


def _typical_sizes(reference: _Contents, values: Array) -> Array | float:
    """Return the magnitude that the tolerance is relative to, for values smaller than it.

    A value near zero may have the error that its column's median is allowed. With the largest value
    or another column instead, a column of indices or one huge value would hide every other error.
    """
    table = reference.table
    if not table or (len(table.rows) == 1 and not table.words and values.size >= _VECTOR):
        return reference.full_scale or _column_medians(values)
    blocks = (np.array(block, float) for block in table.blocks)
    sizes = [np.broadcast_to(_column_medians(block), block.shape).ravel() for block in blocks]
    return np.concatenate(sizes).reshape(values.shape)


def _column_medians(values: Array) -> Array:
    """Return the lower median of each column's finite magnitudes."""
    finite = np.isfinite(values)
    sizes = np.sort(np.where(finite, np.abs(values), np.inf), axis=0)
    middle = np.maximum(finite.sum(axis=0, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(sizes, middle, axis=0)


def _read(path: Path, suffix: str = "") -> _Contents:
    suffix = (path.suffix or suffix).lower()
    if suffix == ".npy":
        array = np.load(path, allow_pickle=False)
        if array.dtype.kind not in "biufc":
            raise ValueError("it holds no numbers")
        return _Contents(np.atleast_1d(array))
    if suffix == ".pfm":
        return _Contents(read_pfm(path))
    if suffix in _IMAGES:
        return _image(path)
    table = read_table(path.read_text("utf-8-sig"))
    rows = table.rows
    numbers = np.array([number for row in rows for number in row])
    is_regular = len(rows) > 1 and len(set(map(len, rows))) == 1
    return _Contents(numbers.reshape(len(rows), -1) if is_regular else numbers, table)


def _image(path: Path) -> _Contents:
    from PIL import Image, ImageSequence

    with Image.open(path) as image:
        if image.mode.startswith("RGB") and re.search(r";16|65535", str(vars(image).get("tile"))):
            raise ValueError("16-bit colour would be read as 8-bit; use PFM or NPY")
        mode, pages = image.mode, ImageSequence.Iterator(image)
        frames = [np.asarray(page.convert("RGBA") if mode == "P" else page) for page in pages]
        pixels = np.concatenate(frames)
    if mode == "F":
        return _Contents(pixels)
    largest = 65535 if mode[0] == "I" else 1 if mode == "1" else 255
    return _Contents(pixels / largest, full_scale=1.0)


def read_table(text: str) -> TextTable:
    """Split a text at spaces, commas and semicolons."""
    precisions = exponent_precisions(text)
    text = _MAYBE_FORTRAN.sub(lambda cell: in_e_notation(cell[0], precisions), text)
    has_semicolons = text.count(";") > 1
    lines = [_cells(line, has_semicolons) for line in text.replace('"', " ").splitlines()]
    blocks = [
        [[cell for cell in line if not isinstance(cell, str)] for line in run]
        for _, run in itertools.groupby(lines, _layout)
    ]
    words: list[tuple[int, str]] = []
    for place, cell in enumerate(itertools.chain.from_iterable(lines)):
        if isinstance(cell, str):
            words.append((place - len(words), cell))
    return TextTable([block for block in blocks if block[0]], words)


def _layout(line: list[Cell]) -> list[str | None]:
    """Return the pattern of words and numbers that the lines of a block share.

    For a line with a single number, or a comment, the words themselves are part of the pattern.
    """
    is_word = [isinstance(cell, str) for cell in line]
    is_labelled = is_word.count(False) == 1 or (any(is_word[:1]) and str(line[0]).startswith("#"))
    return [(cell if is_labelled else "") if isinstance(cell, str) else None for cell in line]


def _cells(line: str, has_semicolons: bool) -> list[Cell]:
    line = line.rstrip(",; \t")
    if has_semicolons and ";" in line:
        line = _with_decimal_points(line)
    fields = re.split("[,;]", line) if line else []
    cells: list[Cell] = []
    for index, field in enumerate(fields):
        words = field.split() or [""]
        # `1,05` must not pass for `1,5`, in case that comma is a decimal one.
        is_fraction = index and field.startswith("0") and words[0][1:].isdecimal()
        cells += [words[0] if is_fraction else _cell(words[0]), *map(_cell, words[1:])]
    return cells


def _with_decimal_points(line: str) -> str:
    """Turn decimal commas, as in `1;2,5`, into points, unless the commas may separate numbers."""
    fields = [field.strip() for field in line.split(";")]
    marked = (field for field in fields if re.fullmatch(r"[-+\d.,eE\s]*[.,][-+\d.,eE\s]*", field))
    if not all(map(_WITH_DECIMAL_COMMA.fullmatch, marked)):
        return line
    return ";".join(f.replace(",", ".") if _WITH_DECIMAL_COMMA.fullmatch(f) else f for f in fields)


def _cell(text: str) -> Cell:
    """Parse a number, as a Decimal if a double would lose digits. Other text stays text."""
    if not (match := _NUMBER.fullmatch(text)):
        return float(text) if _NOT_FINITE.fullmatch(text) else text
    value, digits = float(text), match[1].replace(".", "").strip("0")
    if math.isinf(value) or (digits and not value):
        return text  # beyond a double's range
    is_whole = match[1].isdecimal() and not match[3]
    is_long = len(digits) > _DOUBLE_DIGITS or (is_whole and abs(value) >= 2**53)
    return Decimal(text) if is_long else value
