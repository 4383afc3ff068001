"""What a back end needs for functions that compute in JAX, which may return before it has begun."""

import contextlib
import sys
from collections.abc import Callable

from provenbench.worker.timing.clocks import Clock


def is_jax_array(value: object) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def in_fp64() -> contextlib.AbstractContextManager[object]:
    """Return a context in which JAX keeps 64-bit types, if JAX is loaded."""
    jax = sys.modules.get("jax")
    return jax.enable_x64(True) if jax else contextlib.nullcontext()


class JaxClock(Clock):
    """Waits for the arrays that a call returns."""

    def time(self, call: Callable[[], object]) -> float:
        jax, is_numpy = sys.modules["jax"], sys.modules["numpy"].ndarray.__instancecheck__

        def finished() -> object:
            result = call()
            if wait := getattr(result, "block_until_ready", None):
                return wait()
            return result if is_numpy(result) else jax.block_until_ready(result)

        return super().time(finished)
