"""Turns the exception that a case raised into a status and a reason."""

import re
import traceback
from pathlib import Path

from provenbench.files.shipped import PACKAGE
from provenbench.model.measurement import Failure
from provenbench.model.workload import Skip, Unavailable, Wrong
from provenbench.worker.supervision.children import TRANSIENT_ERRORS

# How OpenCL, CUDA, cuBLAS, Vulkan and PyTorch word these two errors.
_OUT_OF_MEMORY = re.compile(
    r"MEM_OBJECT_ALLOCATION_FAILURE|ALLOC_FAILED|(?i:out.of.(host.|device.)?memory)"
)
_DEVICE_BUSY = re.compile(r"DEVICE_NOT_AVAILABLE|DEVICES?_UNAVAILABLE|busy or unavailable")
_MAX_CHARACTERS = 600


class Failed(Exception):
    """Carries a failure that another process has already described."""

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
        "reason": f"{type(error).__name__}: {message}{_location(error)}",
        "transient": transient or bool(_DEVICE_BUSY.search(message)),
    }


def _message(error: Exception) -> str:
    """Shorten an error's text. From a compiler's long log, keep only the lines with errors."""
    text = str(error)
    if len(text) > _MAX_CHARACTERS:
        text = " ".join(line for line in text.splitlines() if "error:" in line) or text
    return " ".join(text.split())[:_MAX_CHARACTERS]


def _location(error: Exception) -> str:
    """Name the traceback's first line in the user's code, or else in a library's code."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not frame.filename.startswith((str(PACKAGE), "<"))]
    first = min(outside, key=lambda frame: "/lib/python3" in frame.filename, default=None)
    return f" (in {Path(first.filename).name}, line {first.lineno})" if first else ""
