"""Tells how far a long series of measurements has come. It runs no thread, which would disturb."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from provenbench.report.text.terminal import printable

T = TypeVar("T")
_QUIET_S = 2
"""A shorter series says nothing, and a log gets at most one line in this time."""


def with_progress(steps: Sequence[T], name_of: Callable[[T], str]) -> Iterator[T]:
    """Yield the steps, and name on standard error the one that begins."""
    rewrites = sys.stderr.isatty() or "ipykernel" in sys.modules
    began = said_at = time.monotonic()
    width = 0
    try:
        for done, step in enumerate(steps):
            if done and ((now := time.monotonic()) - said_at > _QUIET_S or width):
                left_s, said_at = (now - began) / done * (len(steps) - done), now
                line = printable(
                    f"{done + 1} of {len(steps)}: {name_of(step)} (about {left_s:.0f} s left)"
                )
                sys.stderr.write(f"\r{line:{width}}" if rewrites else f"{line}\n")
                sys.stderr.flush()
                width = max(width, len(line)) * rewrites
            yield step
    finally:
        sys.stderr.write(f"\r{'':{width}}\r" if width else "")
