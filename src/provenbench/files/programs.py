"""Keeps a program that provenbench starts from outliving it."""

import ctypes
import os
import signal
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


def ending_with_this_process() -> Callable[[], None]:
    """Return a `preexec_fn` with which a child gets SIGTERM when this process ends in any way.

    The kernel watches the calling thread, so that thread must wait for the child.
    """
    parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
        if os.getppid() != parent:  # the parent ended before the call above
            os._exit(1)

    return in_child
