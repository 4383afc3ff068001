"""The trials and buffers of a case, which the workloads that are timed together share.

The signature of `run` decides which outputs get a buffer. Each buffer lies between guard bands,
which show a write out of bounds.
"""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from provenbench.model.workload import Workload, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate import memory
from provenbench.worker.gate.accuracy import same_bits
from provenbench.worker.gate.answers import InputPrecisions, type_at
from provenbench.worker.gate.device_checks import DeviceChecks, device_checks
from provenbench.worker.gate.functions import Function
from provenbench.worker.gate.layouts import PAGE_BYTES, Layout, dtype_of, float_limits
from provenbench.worker.gate.memory import evictor
from provenbench.worker.gate.settings import Settings, process_settings
from provenbench.worker.gate.trials import Trial, Trials

GUARD_BYTES = 4096
"""A multiple of every device's alignment."""
NewBlock = Callable[[int], Any]
"""A function that allocates a number of bytes, in place of the back end."""
_rng = np.random.Generator(np.random.SFC64())


class Fixture:
    """What every call of a case needs: its trials, buffers and checks."""

    def __init__(
        self,
        workload: Workload,
        backend: Backend,
        seed: int,
        *,
        cold: bool,
        varies: bool = False,
        settings: Settings | None = None,
    ) -> None:
        """`varies` adds trials of other signs and scales, which only one process need try.

        `settings` are given where workloads keep theirs from one fixture to the next.
        """
        self.backend, self._varies = backend, varies and workload.varies_inputs()
        self.checks = device_checks(backend)
        self.trials = Trials(workload, backend, self.checks, seed)
        first = self.trials.draw()
        self.settings = settings or Settings(process_settings())
        self.outputs = outputs_of(workload, first)
        # The check allows for eight copies, and the gaps of a strided view are copied only twice.
        sizes = (max(layout.nbytes, layout.span_bytes // 4) for layout in first.layouts.values())
        memory.check_host_room(sum(sizes))
        self.operands = Operands(backend, self.checks, first, self.outputs.filled)
        self.evict = evictor(backend, self.checks) if cold else None
        layouts = self.outputs.layouts | first.layouts
        self.operand_bytes = sum(layout.touched_bytes for layout in layouts.values())

    def untimed(self, drawn: Trial) -> Iterator[Trial]:
        """Yield the trials that are checked before any timing."""
        yield from self.trials.untimed(drawn)
        if self._varies:
            yield from self.trials.edges()
        if self._varies and not self.trials.has_custom_trials:
            yield from self.trials.varied(drawn)

    def after_timing(self) -> Iterator[Trial]:
        """Yield the trials that are checked last."""
        return iter(())


def block_bytes(layout: Layout) -> int:
    """Return the size of the block that holds an array and its bands, with room to align the array.

    The block is large enough for code that mistakes a strided view for a dense array.
    """
    body = max(layout.span_bytes, layout.backward_bytes + layout.nbytes)
    return 2 * GUARD_BYTES + PAGE_BYTES + layout.on_device(body)


class Guarded:
    """An `array` between two guard bands. The gaps of a strided view hold NaN, or −1."""

    def __init__(self, backend: Backend, layout: Layout, new_block: NewBlock | None = None) -> None:
        self._backend = backend
        self._bands: dict[str, tuple[int, np.ndarray[tuple[int], np.dtype[np.uint8]]]] = {}
        if backend.confines_writes:
            self.array = backend.allocate(layout.dense())
            return
        size = block_bytes(layout)
        self._block = new_block(size) if new_block else backend.allocate(np.empty(size, np.uint8))
        if not layout.is_dense:
            backend.fill(self._block, np.uint8(0xFF))
        lowest = GUARD_BYTES + backend.shift_bytes(self._block, layout)
        self.array = backend.view(self._block, lowest + layout.backward_bytes, layout)
        end = lowest + (layout.on_device(layout.span_bytes) if layout.size else 0)
        for side, start in ("before the start", lowest - GUARD_BYTES), ("past the end", end):
            # Random, so that a copy from another array's band shows. A float gets a size near 1,
            # so that a sum into it shows too, and a read that is masked later does no harm.
            band = _rng.integers(0, 256, GUARD_BYTES, np.uint8)
            if layout.dtype.kind in "fc":
                width = float_limits(layout.dtype).bytes
                band[width - 1 :: width] = 0x3F
            self._bands[side] = start, band
        self.restore_bands()

    def restore_bands(self) -> None:
        for start, band in self._bands.values():
            self._backend.write_bytes(self._block, start, band)

    def check(self, subject: str) -> None:
        for side, (start, band) in self._bands.items():
            now = self._backend.read_bytes(self._block, start, band.size)
            if changed := np.count_nonzero(now != band):
                raise Wrong(f"it writes {side} of {subject}: {changed:,} bytes changed there")


class Operands:
    """The inputs, and the outputs that `run` fills. Compared functions share these buffers."""

    def __init__(
        self,
        backend: Backend,
        checks: DeviceChecks | None,
        first: Trial,
        outputs: Mapping[str, Layout],
        new_block: NewBlock | None = None,
    ) -> None:
        self._backend, self._checks = backend, checks
        self.may_change = set(outputs)
        """The operands that a call is free to write."""
        self.layouts = {**outputs, **first.layouts}
        for name, layout in self.layouts.items():
            backend.check_layout(name, layout)
        set_aside = [layout.dense() for layout in outputs.values()]
        backend.check_room([*(layout.dense() for layout in self.layouts.values()), *set_aside])
        self._guarded = {name: Guarded(backend, a, new_block) for name, a in self.layouts.items()}
        self.buffers: dict[str, object] = {name: g.array for name, g in self._guarded.items()}
        self._forms = _forms(first)
        self._checksums: dict[str, bytes] = {}
        self.trial = first

    def load(self, trial: Trial) -> None:
        """Rewrite the inputs in place, so that an answer kept for these buffers goes stale."""
        if _forms(trial) != self._forms:
            raise ValueError("`inputs` must give the same names, shapes and types each time")
        for name, values in trial.arrays.items():
            layout = self.layouts[name]
            has_moved = trial.layouts[name].steps != layout.steps
            if has_moved and (layout.may_overlap or not trial.is_extra):
                raise ValueError(f"`{name}` must have the same strides each time, {layout.strides}")
            values.store_in(self.buffers[name])
            if self._checks and name not in self.may_change:
                self._checksums[name] = self._checks.checksum(self.buffers[name])
        self.trial = trial

    def restore(self, name: str) -> None:
        """Rewrite an input that is updated in place."""
        values = self.trial.arrays[name]
        if self._checks:
            self._backend.copy(self.buffers[name], values.device)
        else:
            values.store_in(self.buffers[name])

    def arguments(self) -> dict[str, object]:
        """Return what a call gets. A tensor that requires a gradient is new, and has none yet."""
        backend, marked, buffers = self._backend, self.trial.requiring_grad, self.buffers
        if marked or backend.wraps_arrays:
            buffers = {
                n: backend.argument(b, requires_grad=n in marked) for n, b in buffers.items()
            }
        return self.trial.inputs | buffers

    def repair(self) -> None:
        """Undo what a failed function did to the buffers."""
        for guarded in self._guarded.values():
            guarded.restore_bands()
        self.load(self.trial)

    def check(self) -> None:
        """Raise Wrong if an input or a guard band was written."""
        for name in self.trial.arrays:
            if name not in self.may_change and not self._is_unchanged(name):
                raise Wrong(f"the input `{name}` was changed, and is not an output")
        for name, guarded in self._guarded.items():
            guarded.check(f"`{name}`")

    def _is_unchanged(self, name: str) -> bool:
        if self._checks:
            return self._checks.checksum(self.buffers[name]) == self._checksums[name]
        before = self.trial.arrays[name].host
        after = np.empty_like(before)
        self._backend.read(self.buffers[name], after)
        return same_bits(after, before)


def _forms(trial: Trial) -> dict[str, tuple[object, ...]]:
    return {name: values.layout.form for name, values in trial.arrays.items()}


@dataclass(frozen=True)
class Outputs:
    layouts: dict[str, Layout]
    returned: list[str]
    """The outputs that `run` has no argument for, in the reference's order."""
    precisions: InputPrecisions
    declared: Collection[str] = ()
    """The outputs whose type the workload states."""

    @property
    def filled(self) -> dict[str, Layout]:
        return {name: a for name, a in self.layouts.items() if name not in self.returned}


def outputs_of(workload: Workload, first: Trial) -> Outputs:
    declared, inputs = workload.outputs(), first.arrays
    if unknown := declared.keys() - first.answers.keys():
        raise ValueError(f"`outputs` names {sorted(unknown)}, which the reference does not return")
    given = [values.layout.dtype for values in inputs.values()]
    returned = [name for name in first.answers if name not in inputs and not _takes(workload, name)]
    weights = workload.weight_types() if isinstance(workload, Function) else []
    precisions, layouts = InputPrecisions.among([*given, *weights]), {}
    for name, want in first.answers.items():
        if name in inputs:
            if first.layouts[name].may_overlap:
                raise ValueError(
                    f"`{name}` is an output, but its elements share memory (strides "
                    f"{first.layouts[name].strides}): return a copy of it from `inputs`"
                )
            layouts[name] = inputs[name].layout
            continue
        dtype = want.layout.dtype
        if name in declared:
            dtype = dtype_of(declared[name])
        elif name not in returned:
            dtype = _filled_type(dtype, given)
        elif dtype.kind in "fc":
            dtype = type_at(precisions.coarsest)
        layouts[name] = Layout.from_array(np.empty(want.layout.shape, dtype))
    return Outputs(layouts, returned, precisions, list(declared))


def _filled_type(want: np.dtype[Any], given: list[np.dtype[Any]]) -> np.dtype[Any]:
    return want if not given or (want.kind in "biu" and given[0].kind in "fc") else given[0]


def _takes(workload: Workload, name: str) -> bool:
    if isinstance(workload, Function):
        return False
    try:
        inspect.signature(workload.run).bind_partial(**{name: None})
    except ValueError:  # a compiled function may have no signature
        return True
    except TypeError:
        return False
    return True
