"""The shipped edit histories, as XMP files. darktable adds its default modules for a raw image."""

import struct

# Each module's version, and its parameters as the C structure that darktable stores.
_EXPOSURE = 6, struct.pack("<i4fi", 0, 0.0, 0.3, 50.0, -4.0, 0)
_SHARPEN = 1, struct.pack("<3f", 2.0, 0.5, 0.5)
_LOCAL_CONTRAST = 3, struct.pack("<i4f", 1, 0.5, 0.5, 0.25, 0.5)
_NON_LOCAL_MEANS = 2, struct.pack("<4f", 2.0, 50.0, 0.5, 1.0)
_DIFFUSION = 3, 0.0, 8, 1.0, 0.0, *[1.0] * 4, 0.0, -0.25, 0.125, -0.5, 0.25, 0
_DIFFUSE = 2, struct.pack("<ifi11fi", *_DIFFUSION)

HISTORIES = {"light": {"exposure": _EXPOSURE, "sharpen": _SHARPEN}}
HISTORIES["heavy"] = HISTORIES["light"] | {
    "bilat": _LOCAL_CONTRAST,
    "nlmeans": _NON_LOCAL_MEANS,
    "diffuse": _DIFFUSE,
}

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
    """Return the text of a shipped history's XMP file."""
    steps = [
        _STEP.format(number=number, name=name, version=version, parameters=parameters.hex())
        for number, (name, (version, parameters)) in enumerate(HISTORIES[history].items())
    ]
    return _XMP.format(count=len(steps), steps="".join(steps))
