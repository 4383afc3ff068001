"""The axes of `darktable`. An image or a history is a shipped name, or a file of the study.

darktable adds its default modules for a raw image to each shipped history.
"""

import re
import struct

from provenbench.model.axes import Axis, one_of
from provenbench.workloads import Declaration, Point

# Each module's version, and its parameters as the C structure that darktable stores.
_EXPOSURE = 6, struct.pack("<i4fi", 0, 0.0, 0.3, 50.0, -4.0, 0)
_SHARPEN = 1, struct.pack("<3f", 2.0, 0.5, 0.5)
_LOCAL_CONTRAST = 3, struct.pack("<i4f", 1, 0.5, 0.5, 0.25, 0.5)
_NON_LOCAL_MEANS = 2, struct.pack("<4f", 2.0, 50.0, 0.5, 1.0)
_DIFFUSION = 3, 0.0, 8, 1.0, 0.0, *[1.0] * 4, 0.0, -0.25, 0.125, -0.5, 0.25, 0
_DIFFUSE = 2, struct.pack("<ifi11fi", *_DIFFUSION)

_LIGHT = {"exposure": _EXPOSURE, "sharpen": _SHARPEN}
_HEAVY = _LIGHT | {"bilat": _LOCAL_CONTRAST, "nlmeans": _NON_LOCAL_MEANS, "diffuse": _DIFFUSE}
HISTORIES = {"light": _LIGHT, "heavy": _HEAVY}

_XMP = """<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:darktable="http://darktable.sf.net/"
   darktable:xmp_version="4" darktable:raw_params="0" darktable:auto_presets_applied="0"
   darktable:history_end="{count}" darktable:iop_order_version="2">
   <darktable:history><rdf:Seq>{steps}
   </rdf:Seq></darktable:history>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""
_STEP = """
    <rdf:li darktable:num="{number}" darktable:operation="{name}" darktable:enabled="1"
     darktable:modversion="{version}" darktable:params="{parameters}" darktable:multi_name=""
     darktable:multi_priority="0"/>"""


def xmp(history: str) -> str:
    steps = [
        _STEP.format(number=number, name=name, version=version, parameters=parameters.hex())
        for number, (name, (version, parameters)) in enumerate(HISTORIES[history].items())
    ]
    return _XMP.format(count=len(steps), steps="".join(steps))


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
