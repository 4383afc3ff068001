"""The class that a workload derives from."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.random import Generator
    from numpy.typing import DTypeLike


class Skip(Exception):
    """Raised with a reason where a target cannot run a case."""


class Unavailable(Skip):
    """Raised where the machine cannot run a case just now. The next sweep tries it again."""


class Wrong(Exception):
    """Raised where a case fails its check. The message is the row's reason."""


class Workload:
    """An operation to time. `inputs`, `reference` and `run` are enough.

    The harness owns the buffers, the clock, the synchronisation and the check. A class attribute
    is set by the axis of the same name.
    """

    backend: str = "numpy"
    """Whose arrays `run` gets: `numpy`, `opencl`, `vulkan`, `cuda`, `torch`, `cupy` or `jax`."""

    device: Any
    """What `setup` gets. For OpenCL it has `context`, `queue` and `build`."""

    tunable: Mapping[str, Sequence[Any]] = MappingProxyType({})
    """For `provenbench tune`: the values to try for some attributes, in every combination."""

    tuned: Mapping[str, Any] = MappingProxyType({})
    """What `tune` chose for this case and device. Attributes of those names are set too."""

    reference: Callable[..., Mapping[str, Any]]
    """Takes copies of the inputs by name, floats widened to 64 bits; returns the right outputs."""

    run: Callable[..., object]
    """The timed operation. Takes the inputs and outputs by name, and fills the outputs."""

    _build_folder: Path | None = None

    @functools.cached_property
    def build_folder(self) -> Path:
        """The folder that the config's `build` filled for this case."""
        if self._build_folder is None:
            raise AttributeError("`build_folder` needs a `build` in the config")
        return self._build_folder

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        """Return new random inputs, by name. Shapes and types must be the same each time.

        A short call on a CPU gets new inputs, and a run of the reference, for each timed call.
        """
        raise NotImplementedError(f"{type(self).__name__} has no `inputs` method")

    def candidates(self, device: Any) -> Iterable[Mapping[str, Any]]:
        """Yield parameters for `tune`, likeliest first. Override it if `tunable` is too simple."""
        grid = itertools.product(*self.tunable.values()) if self.tunable else ()
        return (dict(zip(self.tunable, values, strict=True)) for values in grid)

    def setup(self, device: Any) -> None:
        """Compile and prepare. This is timed apart from `run`."""

    def reset(self) -> None:
        """Restore the workload's own state before each call, outside the clock."""

    def stage_operands(self, operands: Mapping[str, Any]) -> None:
        """Copy the buffers that were just rewritten into a library's own layout.

        This is outside the clock, and the report says so.
        """

    def collect_outputs(self, outputs: Mapping[str, Any]) -> None:
        """Copy the outputs back from a library's own layout after each call, outside the clock."""

    def outputs(self) -> Mapping[str, DTypeLike]:
        """Return the type of each output whose type is not the first input's."""
        return {}

    def terms(self) -> int:
        """Return the length of the longest sum. The least bound allows for 256 terms."""
        return 1

    def tolerance(self) -> float | Mapping[str, float] | None:
        """Return a relative error bound in place of the default, or one for each named output."""
        return None

    def allowed_precision(self) -> str | None:
        """Return `tf32`, `fp16`, `bf16` or `fp32` if `run` may be as inexact as that format."""
        return None

    def trials(self, rng: Generator) -> list[Mapping[str, Any]] | None:
        """Return further inputs to check but not time, in place of those derived for long sums."""
        return None

    def trials_are_exact(self) -> bool:
        """Tell whether the answers to `trials` are whole numbers that no tolerance excuses."""
        return False

    def edge_trials(self, rng: Generator) -> Iterable[tuple[str, Mapping[str, Any]]]:
        """Yield unusual inputs, each after a few words on what they hold, such as "infinities".

        They are checked once for each case, and never timed.
        """
        return ()

    def varies_inputs(self) -> bool:
        """Tell whether the gate may try other signs and scales than `inputs` gives."""
        return True

    def operations(self) -> float | None:
        """Count the operations in one call that are not floating-point, such as integer ones."""
        return None

    def flops(self) -> float | None:
        """Count the floating-point operations in one call."""
        return None

    def bytes(self) -> float | None:
        """Count the bytes that one call must move."""
        return None

    def backward_flops(self) -> float | None:
        """Count the floating-point operations in the backward pass, for `pass: backward`."""
        return None

    def backward_bytes(self) -> float | None:
        """Count the bytes that the backward pass must move."""
        return None

    def details(self) -> Mapping[str, object]:
        """Return facts for the record, such as the route that was chosen at run time."""
        return {}

    def extra_columns(self) -> Mapping[str, float]:
        """Return numbers for columns of their own. A row has the median over its processes."""
        return {}

    def timed_parts(self) -> Mapping[str, float]:
        """Return how long each part of the last call took, in ms. Each gets a row, `part:NAME`."""
        return {}

    def skip(self, reason: str) -> NoReturn:
        """End the case as `skipped`."""
        raise Skip(reason)


class Stateful(Workload):
    """A run of steps, each of which starts from what the last one left: training, a simulation.

    It has these methods in place of `inputs`, `reference` and `run`.
    """

    unit_of_work: str = "steps"
    """What `work_per_step` counts. The throughput is this per second."""

    notes: Sequence[str] = ()
    """Sentences for the report on what its checks do not cover."""

    def length(self) -> int:
        """Return the number of steps in a run. The gate takes one more afterwards."""
        raise NotImplementedError(f"{type(self).__name__} has no `length` method")

    def start(self) -> None:
        """Put the state at its beginning. This is not timed."""
        raise NotImplementedError(f"{type(self).__name__} has no `start` method")

    def advance(self, steps: int) -> None:
        """Take the next steps. This is the timed operation."""
        raise NotImplementedError(f"{type(self).__name__} has no `advance` method")

    def state(self) -> Mapping[str, Any]:
        """Return the state now, as numpy arrays by name."""
        raise NotImplementedError(f"{type(self).__name__} has no `state` method")

    def reference_step(
        self, number: int, before: Mapping[str, Any], after: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Return the arrays that step `number`, counted from 0, must leave.

        The states' floats are widened to 64 bits. `after` is for checking a step in stages, each
        from what the last one really gave.
        """
        raise NotImplementedError(f"{type(self).__name__} has no `reference_step` method")

    def step_tolerance(self, name: str) -> float | None:
        """Return the error allowed in a step, relative to how far it changes the array `name`."""
        stated = self.tolerance()
        return stated.get(name) if isinstance(stated, Mapping) else stated

    def converged(self, state: Mapping[str, Any]) -> Mapping[str, float]:
        """Check a whole run: raise `Wrong`, or return extra columns such as an accuracy."""
        return {}

    def work_per_step(self) -> float:
        """Return how many of `unit_of_work` one step does."""
        return 1
