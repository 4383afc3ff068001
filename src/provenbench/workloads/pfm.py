"""Reads PFM images, for `darktable` and for a command's `check`."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def read_pfm(path: Path) -> NDArray[Any]:
    """Return the pixels as height × width × channels, top row first. Raise ValueError if broken."""
    data = path.read_bytes()
    header = re.match(rb"P([Ff])\s+(\d+)\s+(\d+)\s+(\S+)\s", data)
    if not header:
        raise ValueError("it is no PFM image")
    pixels = np.frombuffer(data, "<f4" if float(header[4]) < 0 else ">f4", offset=header.end())
    return pixels.reshape(int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1)[::-1]
