"""Generates a raw image: a noisy scene of gradients, rings and patches behind a Bayer filter."""

import struct

import numpy as np

from provenbench.workloads.arrays import Array

_WHITE = 2**14 - 1
# TIFF's field types, and their format letters in `struct`. A fraction is two numbers.
_BYTE, _TEXT, _SHORT, _LONG, _FRACTION, _SIGNED_FRACTION = 1, 2, 3, 4, 5, 10
_LETTERS = {_BYTE: "B", _TEXT: "B", _SHORT: "H", _LONG: "I", _FRACTION: "I", _SIGNED_FRACTION: "i"}
_XYZ_TO_SRGB = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.2040, 1.0570)


def scene(width: int, height: int) -> Array:
    """Return the scene in linear sRGB, from 0 to 1."""
    y, x = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    rings = np.sin(400 * ((x - 0.5) ** 2 + (y - 0.5) ** 2))
    patches = ((8 * x).astype(int) + (6 * y).astype(int)) % 2
    light = 0.2 + 0.08 * rings + 0.3 * patches * y
    return np.stack([light * (0.4 + 0.6 * x), light * 0.8, light * (1 - 0.6 * x)], -1)


def dng(width: int, height: int) -> bytes:
    """Encode the scene as a DNG file. The noise is seeded, so the bytes never change."""
    colours, mosaic = scene(width, height), np.empty((height, width))
    for row, column in np.ndindex(2, 2):  # red, green, green, blue
        mosaic[row::2, column::2] = colours[row::2, column::2, row + column]
    mosaic += np.random.RandomState(0).normal(0, 0.004, mosaic.shape)
    pixels = (np.clip(mosaic, 0, 1) * _WHITE).astype("<u2").tobytes()
    name = list(b"provenbench\0")
    tags = {
        254: (_LONG, [0]),  # the main image
        256: (_LONG, [width]),
        257: (_LONG, [height]),
        258: (_SHORT, [16]),  # bits per sample
        259: (_SHORT, [1]),  # not compressed
        262: (_SHORT, [32803]),  # a colour filter array
        271: (_TEXT, name),
        272: (_TEXT, name),
        273: (_LONG, [8]),  # where the pixels start
        274: (_SHORT, [1]),  # upright
        277: (_SHORT, [1]),  # samples per pixel
        278: (_LONG, [height]),  # one strip
        279: (_LONG, [len(pixels)]),
        33421: (_SHORT, [2, 2]),
        33422: (_BYTE, [0, 1, 1, 2]),
        50706: (_BYTE, [1, 4, 0, 0]),  # DNG's version
        50708: (_TEXT, name),
        50717: (_LONG, [_WHITE]),
        50721: (_SIGNED_FRACTION, [n for v in _XYZ_TO_SRGB for n in (round(v * 1e4), 10_000)]),
        50728: (_FRACTION, [1] * 6),  # the white balance
        50778: (_SHORT, [21]),  # daylight
    }
    end = 8 + len(pixels)
    return struct.pack("<2sHI", b"II", 42, end) + pixels + _directory(tags, end)


def _directory(tags: dict[int, tuple[int, list[int]]], start: int) -> bytes:
    """Encode TIFF's image file directory, which will lie at the offset `start`."""
    entries, long_values = b"", b""
    for tag, (kind, values) in tags.items():
        data = struct.pack(f"<{len(values)}{_LETTERS[kind]}", *values)
        if len(data) > 4:
            offset = start + 6 + 12 * len(tags) + len(long_values)
            data, long_values = struct.pack("<I", offset), long_values + data
        count = len(values) // (2 if kind in (_FRACTION, _SIGNED_FRACTION) else 1)
        entries += struct.pack("<HHI4s", tag, kind, count, data)
    return struct.pack("<H", len(tags)) + entries + bytes(4) + long_values
