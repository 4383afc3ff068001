"""Names the frames of a stack so that one function has one name in every build and process."""

import functools
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

from provenbench.model import raw_frames
from provenbench.model.profile import RawFrame

Kind = Literal["function", "kernel", "copy", "idle"]


@dataclass(frozen=True)
class Frame:
    """A function, a kernel or a kind of copy, or time that is none of these."""

    name: str
    file: str = field(default="", compare=False)
    """The source file or library. Two builds may call a library differently."""
    kind: Kind = "function"
    module: str = ""
    """The name of a Python function's file, which tells it from its namesakes."""

    @property
    def is_unnamed(self) -> bool:
        """Whether it stands for code that has no symbols."""
        return self.name.startswith("(unnamed")


Stack = tuple[Frame, ...]
"""Frames from the outermost to the innermost."""
WAITING = Frame("(waiting, not on a CPU)")
IN_KERNEL = Frame("(in the operating system)")
IDLE = Frame("(device idle)", kind="idle")
UNKNOWN = Frame("(in no known function)")
_NOWHERE = Frame("(unnamed code)")

_COPY_SUFFIX = re.compile(
    r"(\.(isra|constprop|part|cold|lto_priv|llvm|localalias)(\.\d+)?| \[clone [^]]*\])+$"
    r"|@.*$|::h[0-9a-f]{16}$"
)
"""What compilers and linkers add to the name of a function's copy or version."""
_COMPREHENSION = re.compile(r"(^|\.<locals>\.|\.)<(listcomp|dictcomp|setcomp|genexpr)>")
_UNNAMED = re.compile(r"\[unknown\]|\?\?\?|0x[0-9a-f]+")
_START_UP = re.compile(r"_start|__libc_start\w+|_*clone3?|start_thread")


def stack_of(raw: Iterable[RawFrame]) -> Stack:
    """Name a stack's frames, and leave out those that would only hide the code's functions.

    The interpreter's work counts for the Python function that asked for it, as does a
    comprehension's. Garbage collection has other causes, and keeps its frame.
    """
    stack: list[Frame] = []
    for frame in itertools.starmap(_frame, raw):
        is_runtime = raw_frames.is_runtime(frame.file)
        if not frame.name or (not stack and _is_start_up(frame)):
            continue
        if stack and stack[-1].name.startswith("gc_collect") and is_runtime:
            continue
        if stack and stack[-1].module and is_runtime and not frame.name.startswith("gc_collect"):
            continue
        if frame not in stack[-1:]:  # a function that calls itself is one frame
            stack.append(frame)
    return tuple(stack) or (UNKNOWN,)


def _is_start_up(frame: Frame) -> bool:
    is_unnamed_libc = frame.is_unnamed and raw_frames.C_RUNTIME.fullmatch(frame.file)
    return bool(_START_UP.fullmatch(frame.name) or is_unnamed_libc or frame == _NOWHERE)


@functools.lru_cache(2**16)
def _frame(name: str, path: str) -> Frame:
    file = PurePath(path).name
    if raw_frames.is_python((name, path)):
        shown = file if path.startswith("/") else path
        return Frame(_COMPREHENSION.sub("", name), shown, module=file)
    if _UNNAMED.fullmatch(name):
        is_known = file and not _UNNAMED.fullmatch(file) and file != "?"
        return Frame(f"(unnamed code in {file})", file) if is_known else _NOWHERE
    return Frame(_COPY_SUFFIX.sub("", name), file)


def native_frame(name: str) -> Frame:
    return _frame(name, "")
