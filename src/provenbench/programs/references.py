"""Compares a file that a command wrote with its reference: arrays, tables of numbers, images."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Wrong
from provenbench.worker.gate.accuracy import require

_IMAGES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pnm", ".webp")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|inf|infinity)", re.I | re.ASCII)
Array = NDArray[Any]


def compare_files(name: str, written: Path, reference: Path, tolerance: float) -> float:
    """Return the largest error as a share of the tolerance, or raise Wrong."""
    try:
        want, want_words, full_scale = _read(reference)
    except (OSError, ValueError, EOFError) as error:
        raise Wrong(f"the reference `{reference.name}` cannot be read: {error}") from None
    try:
        got, got_words, _ = _read(written, reference.suffix)
    except (OSError, ValueError, EOFError) as error:
        raise Wrong(f"`{name}` cannot be read like its reference: {error}") from None
    if not want.size:
        raise Wrong(f"the reference `{reference.name}` holds no numbers to check")
    if got.shape != want.shape and np.squeeze(got).shape == np.squeeze(want).shape:
        got = got.reshape(want.shape)
    if got.shape != want.shape:
        raise Wrong(f"`{name}` has the shape {got.shape}, and its reference {want.shape}")
    if got_words != want_words and got_words and want_words:
        odd = sorted(set(got_words) ^ set(want_words))[:3] or "they are in another order"
        raise Wrong(f"`{name}` has other words than its reference: {odd}")
    return _judge(name, np.atleast_1d(got), np.atleast_1d(want), tolerance, full_scale)


def _judge(name: str, got: Array, want: Array, tolerance: float, full_scale: float | None) -> float:
    if not tolerance:
        require(got == want, name, got, want, "must match exactly, since it has no `tolerance`")
        return 0.0
    got, want = (
        array.astype(complex if array.dtype.kind == "c" else float) for array in (got, want)
    )
    require(~np.isnan(want), name, got, want, "cannot be checked, since the reference is NaN")
    with np.errstate(all="ignore"):
        size = np.where(np.isinf(want), 0, np.abs(want))
        # A value near zero is allowed the error of its column's typical one. Not of the largest:
        # a column of indices or one huge value would hide every error beside it.
        floor = full_scale or np.quantile(size, 0.5, axis=0, method="lower")
        allowed = tolerance * np.maximum(size, floor)
        share = np.where(got == want, 0, np.abs(got - want) / allowed)
    why = f"is off by more than the tolerance of {tolerance:g}"
    require(share <= 1, name, got, want, why, np.argmax(share))
    return float(share.max())


def _read(path: Path, suffix: str = "") -> tuple[Array, list[str], float | None]:
    """Return a file's numbers, the words between them, and an image's full scale."""
    suffix = (path.suffix or suffix).lower()
    if suffix == ".npy":
        array = np.load(path, allow_pickle=False)
        if array.dtype.kind not in "biufc":
            raise ValueError("it holds no numbers")
        return array, [], None
    if suffix == ".pfm":
        return _pfm(path.read_bytes()), [], None
    if suffix in _IMAGES:
        return _image(path)
    return *_table(path.read_text("utf-8-sig")), None


def _table(text: str) -> tuple[Array, list[str]]:
    if ";" in text:  # a spreadsheet that separates with it writes decimal commas
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    lines = [re.findall(r'[^\s,;"]+', line) for line in text.splitlines()]
    words = [word for line in lines for word in line if not _NUMBER.fullmatch(word)]
    rows = [row for line in lines if (row := list(filter(_NUMBER.fullmatch, line)))]
    cells = [cell for row in rows for cell in row]
    whole = all(re.fullmatch(r"[-+]?\d{1,99}", cell) for cell in cells)
    array = np.array(list(map(int if whole else float, cells)), object if whole else float)
    regular = len(rows) > 1 and len(set(map(len, rows))) == 1
    return array.reshape(len(rows), -1) if regular else array, words


def _pfm(data: bytes) -> Array:
    header = re.match(rb"P([Ff])\s+(\d+)\s+(\d+)\s+(\S+)\s", data)
    if not header:
        raise ValueError("it is no PFM image")
    pixels = np.frombuffer(data, "<f4" if float(header[4]) < 0 else ">f4", offset=header.end())
    return pixels.reshape(int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1)[::-1]


def _image(path: Path) -> tuple[Array, list[str], float | None]:
    from PIL import Image

    with Image.open(path) as image:
        if image.mode.startswith("RGB") and re.search(r";16|65535", str(vars(image).get("tile"))):
            raise ValueError("16-bit colour would be read as 8-bit; use PFM or NPY")
        pixels = np.asarray(image.convert("RGBA") if image.mode == "P" else image)
        if image.mode == "F":
            return pixels, [], None
        return (
            pixels / (65535 if image.mode[0] == "I" else 1 if image.mode == "1" else 255),
            [],
            1.0,
        )
