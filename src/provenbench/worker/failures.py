"""Turns what a case raised into its status and reason."""

import re
import traceback
from pathlib import Path

from provenbench.files.shipped import PACKAGE
from provenbench.model.measurement import Failure
from provenbench.model.workload import Skip, Unavailable, Wrong
from provenbench.worker.supervision.children import TRANSIENT_ERRORS

# How OpenCL, CUDA, cuBLAS, Vulkan and PyTorch word these.
_OUT_OF_MEMORY = re.compile(
    r"MEM_OBJECT_ALLOCATION_FAILURE|ALLOC_FAILED|(?i:out.of.(host.|device.)?memory)"
)
_DEVICE_BUSY = re.compile(r"DEVICE_NOT_AVAILABLE|DEVICES?_UNAVAILABLE|busy or unavailable")
_MOST_CHARACTERS = 600


class Failed(Exception):
    """A failure that another process has worded already."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure["reason"])
        self.failure = failure


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def failure_of(error: Exception) -> Failure:
    if isinstance(error, Failed):
        return error.failure.copy()
    if isinstance(error, Wrong):
        return {"status": "wrong", "reason": str(error)}
    if isinstance(error, Skip):
        reason = str(error) or "the workload gave no reason"
        return {"status": "skipped", "reason": reason, "transient": isinstance(error, Unavailable)}
    message = _message(error)
    if is_out_of_memory(error):
        return {"status": "skipped", "reason": f"too little memory: {message}", "transient": True}
    transient = isinstance(error, OSError) and error.errno in TRANSIENT_ERRORS
    return {
        "status": "crashed",
        "reason": f"{type(error).__name__}: {message}{_place(error)}",
        "transient": transient or bool(_DEVICE_BUSY.search(message)),
    }


def _message(error: Exception) -> str:
    """Shorten an error's text. Of a compiler's long log, keep the lines that name errors."""
    text = str(error)
    if len(text) > _MOST_CHARACTERS:
        text = " ".join(line for line in text.splitlines() if "error:" in line) or text
    return " ".join(text.split())[:_MOST_CHARACTERS]


def _place(error: Exception) -> str:
    """Name the first line of the user's code on the way to an error, or else of a library's."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not frame.filename.startswith((str(PACKAGE), "<"))]
    first = min(outside, key=lambda frame: "/lib/python3" in frame.filename, default=None)
    return f" (in {Path(first.filename).name}, line {first.lineno})" if first else ""
