"""The axes of `darktable`. An image or a history is a shipped name, or a file of the study."""

import re

from provenbench.model.axes import Axis, one_of
from provenbench.workloads import Declaration, Point
from provenbench.workloads.darktable.histories import HISTORIES

IMAGES = {"tiny": (384, 256), "small": (1536, 1024), "large": (6000, 4000)}


def size_of(image: str) -> tuple[int, int] | None:
    """Return a generated image's width and height, or None if `image` names a file."""
    if match := re.fullmatch(r"(\d{2,5})[x×](\d{2,5})", image):
        return int(match[1]), int(match[2])
    return IMAGES.get(image)


def _files(axes: Point) -> list[str]:
    image, history = str(axes.get("image", "small")), str(axes.get("history", "light"))
    files = [] if size_of(image) else [image]
    return files if history in HISTORIES else [*files, history]


def _name_or_file(text: str) -> str:
    return text.lower() if size_of(text.lower()) or text.lower() in HISTORIES else text


AXES = {
    "image": Axis(_name_or_file, "small"),
    "history": Axis(_name_or_file, "light"),
    "path": Axis(one_of("cpu", "opencl"), "cpu"),
}
DECLARATION = Declaration(AXES, files=_files, metric="pipeline", shared=("arrays.py", "pfm.py"))
