"""Tells what kind of code a profiler's frame is, by its name and its file."""

import itertools
import re
from collections.abc import Sequence
from pathlib import PurePath

from provenbench.model.profile import RawFrame

INTERPRETER = re.compile(r"(lib)?python[\d.]*[dt]?(\.so[\d.]*)?")
C_RUNTIME = re.compile(r"(libc|libpthread|ld-linux[\w-]*|ld)(-[\d.]+)?\.so[\d.]*|\[vdso\]")
_BLOCKING = re.compile(
    r"sleep|poll|select$|wait|futex|acquire_(lock|timed)|sync$|recv|accept|flock"
)
_MAY_BLOCK = re.compile(r"(read|write|ioctl|connect|open|syscall)(v|64)?$")


def is_python(frame: RawFrame) -> bool:
    return frame[1].endswith(".py") or frame[1].startswith("<")


def is_runtime(file: str) -> bool:
    """Tell whether a file's name is that of Python's interpreter or of the C library."""
    return bool(INTERPRETER.fullmatch(file) or C_RUNTIME.fullmatch(file))


def is_in_extension(stack: Sequence[RawFrame]) -> bool:
    """Tell whether a Python program's sample lies in native code other than Python's runtime."""
    native = itertools.takewhile(lambda frame: not is_python(frame), reversed(stack))
    return not all(is_runtime(PurePath(file).name) for _, file in native)


def is_blocked(stack: Sequence[RawFrame], *, perhaps: bool = False) -> bool:
    """Tell whether a sample lies in a system call that sleeps, or that `perhaps` sleeps."""
    pattern = _MAY_BLOCK if perhaps else _BLOCKING
    return any(pattern.search(frame[0]) for frame in stack[-3:] if not is_python(frame))
