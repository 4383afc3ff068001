"""The harness's own kernels, which make inputs and check outputs on a device."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

GROUP, MOST_GROUPS = 256, 1024
FORMATS = ("bfloat16", "float16", "float32", "float64")
"""In the order of their numbers in portable.h."""


@dataclass(frozen=True)
class Kernels:
    launch: Callable[..., None]
    """Takes a kernel's name, a count of work-groups, and its arrays and numpy scalars."""
    has_fp64: bool


def groups_for(items: int) -> int:
    """Return how many work-groups a `FOR_EACH` over so many items needs."""
    return min(MOST_GROUPS, items // GROUP + 1)


def portable_source(stem: Path, *, fp64: bool) -> str:
    """Return the text of a `.cl` file, ready to build as OpenCL C or as CUDA."""
    files = Path(__file__).with_name("portable.h"), stem.with_suffix(".cl")
    defined = [f"#define GROUP {GROUP}", "#define FP64" if fp64 else ""]
    return "\n".join([*defined, *(file.read_text("utf-8") for file in files)])
