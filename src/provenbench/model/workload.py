"""The class that a workload derives from."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import DTypeLike


class Skip(Exception):
    """Raised with a reason where a target cannot run a case."""


class Wrong(Exception):
    """The gate refuses the case. The message is the row's reason."""


class Workload:
    """An operation to time. `inputs`, `reference` and `run` are enough.

    The harness owns the buffers, the clock, the synchronisation and the verdict. A class attribute
    is set by the axis of the same name.
    """

    backend: str = "numpy"
    """What `run` gets: `numpy` arrays, `opencl` arrays, `vulkan` buffers or `cuda` pointers."""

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

    def inputs(self, rng: Generator) -> Mapping[str, Any]:
        """New random inputs, by name. Shapes and types must be the same each time."""
        raise NotImplementedError(f"{type(self).__name__} has no `inputs` method")

    def candidates(self, device: Any) -> Iterable[Mapping[str, Any]]:
        """What `tune` may try, likeliest first. Override it where `tunable` is too simple."""
        grid = itertools.product(*self.tunable.values()) if self.tunable else ()
        return (dict(zip(self.tunable, values, strict=True)) for values in grid)

    def setup(self, device: Any) -> None:
        """Compiles and prepares. Timed apart."""

    def reset(self) -> None:
        """Restores the workload's own state before each call, outside the clock."""

    def stage_operands(self, operands: Mapping[str, Any]) -> None:
        """Gets the buffers that were just rewritten, for a library that keeps copies in a layout
        of its own. It is outside the clock, and the report says so."""

    def collect_outputs(self, outputs: Mapping[str, Any]) -> None:
        """The way back, after each call."""

    def outputs(self) -> Mapping[str, DTypeLike]:
        """The types of those outputs that do not have the first input's."""
        return {}

    def terms(self) -> int:
        """The length of the longest sum. The default bound allows for 256 terms."""
        return 1

    def tolerance(self) -> float | None:
        """A bound on the error, relative to the reference's size, in place of the default."""
        return None

    def trials(self, rng: Generator) -> list[Mapping[str, Any]] | None:
        """Further inputs to check but not time, in place of those derived for long sums."""
        return None

    def trials_are_exact(self) -> bool:
        """Whether the answers to `trials` are whole numbers that no tolerance excuses."""
        return False

    def operations(self) -> float | None:
        """Other operations in one call, such as integer ones."""
        return None

    def flops(self) -> float | None:
        """Floating-point operations in one call."""
        return None

    def bytes(self) -> float | None:
        """Bytes that one call must move."""
        return None

    def details(self) -> Mapping[str, object]:
        """Facts for the record, such as the route that was chosen at run time."""
        return {}

    def extra_columns(self) -> Mapping[str, float]:
        """Numbers for columns of their own. A row has the median over its processes."""
        return {}

    def timed_parts(self) -> Mapping[str, float]:
        """How long each part of the last call took, in ms. Each gets a row, `part:NAME`."""
        return {}

    def skip(self, reason: str) -> NoReturn:
        """Ends the case as `skipped`."""
        raise Skip(reason)


class Stateful(Workload):
    """A run of steps, each of which starts from what the last one left: training, a simulation.

    It has these methods in place of `inputs`, `reference` and `run`.
    """

    unit_of_work: str = "steps"
    """What `work_per_step` counts. The throughput is this per second."""

    notes: Sequence[str] = ()
    """For the report: what its gates do not cover."""

    def length(self) -> int:
        """The steps of the whole run. The gate takes one more afterwards."""
        raise NotImplementedError(f"{type(self).__name__} has no `length` method")

    def start(self) -> None:
        """Puts the state at its beginning. Not timed."""
        raise NotImplementedError(f"{type(self).__name__} has no `start` method")

    def advance(self, steps: int) -> None:
        """The timed operation: takes the next steps."""
        raise NotImplementedError(f"{type(self).__name__} has no `advance` method")

    def state(self) -> Mapping[str, Any]:
        """The state now, as numpy arrays by name."""
        raise NotImplementedError(f"{type(self).__name__} has no `state` method")

    def reference_step(
        self, number: int, before: Mapping[str, Any], after: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """What step `number`, from 0, must leave. The states' floats are widened to 64 bits.

        `after` is for checking a step in stages, each from what the last one really gave.
        """
        raise NotImplementedError(f"{type(self).__name__} has no `reference_step` method")

    def step_tolerance(self, name: str) -> float | None:
        """The error allowed in a step, relative to how far it changes the array `name`."""
        return self.tolerance()

    def converged(self, state: Mapping[str, Any]) -> Mapping[str, float]:
        """Judges a whole run: raises `Wrong`, or returns extra columns such as an accuracy."""
        return {}

    def work_per_step(self) -> float:
        return 1
