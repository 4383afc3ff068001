"""Keeps a BLAS's threads from running for a small reference.

They spin for a tenth of a second after they start or work, and must be waited out before anything
is timed. A small reference is done sooner without them.
"""

import contextlib
import ctypes
import functools
from collections.abc import Iterator

import threadpoolctl

_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """Limit every BLAS to one thread, and leave no pool running that was stopped.

    A fork stops OpenBLAS's pool, and setting a limit starts it again.
    """
    pools = _thread_pools().select(user_api="blas")
    libraries = [ctypes.CDLL(pool["filepath"]) for pool in pools.info()]
    stopped = [library for library in libraries if _is_stopped(library)]
    try:
        with pools.limit(limits=1):
            yield
    finally:
        for library in stopped:
            library.blas_thread_shutdown_()


def _is_stopped(library: ctypes.CDLL) -> bool:
    is_openblas = all(hasattr(library, n) for n in ("blas_thread_shutdown_", "blas_server_avail"))
    return is_openblas and not ctypes.c_int.in_dll(library, "blas_server_avail").value
