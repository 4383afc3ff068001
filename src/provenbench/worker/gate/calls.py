"""The buffers of one case in one process, and the checks around each call."""

import functools
import inspect
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Workload, Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.gate import accuracy, memory
from provenbench.worker.gate.accuracy import same_bits
from provenbench.worker.gate.layouts import Layout
from provenbench.worker.gate.trials import Arrays, Trial, Trials
from provenbench.worker.timing import caches

_FILL_IT = "write the result into it, as in `{0}[...] = result`. What `run` returns is not checked"


class Gate:
    """A case's buffers. Use `load`, then `prepare` and `check_outputs` around each call."""

    def __init__(
        self,
        workload: Workload,
        backend: Backend,
        trials: Trials,
        first: Trial,
        *,
        cold: bool = False,
    ) -> None:
        self._workload, self._backend, self._trials = workload, backend, trials
        # Of a view's gaps there are two copies, where the check allows for eight.
        memory.check_host_room(
            sum(max(a.nbytes, a.span_bytes // 4) for a in first.layouts.values())
        )
        self._seen = _output_arrays(workload, first)
        self._verified: Arrays = {}
        _require_output_arguments(workload, self._seen)
        operands = first.arrays | self._seen
        self._layouts = {name: Layout.of(a) for name, a in self._seen.items()} | first.layouts
        backend.check_room([*operands.values(), *self._seen.values()])  # with those set aside
        self._buffers = {
            name: backend.operand(name, like, self._layouts[name], output=name in self._seen)
            for name, like in operands.items()
        }
        self._outputs = {name: self._buffers[name] for name in self._seen}
        self._forms = _forms(first)
        self._holding_nan: set[str] = set()
        self._calls = 0
        self._aside: dict[str, Any] = {}
        self._warmed_up = False
        self._evict = caches.evictor(backend) if cold else None
        self.operand_bytes = sum(layout.touched_bytes for layout in self._layouts.values())
        self.staged = (
            getattr(workload.collect_outputs, "__func__", None) is not Workload.collect_outputs
        )
        self.trial = first
        self.worst = 0.0
        """The largest error so far, as a share of its bound."""

    @property
    def bounds(self) -> dict[str, float]:
        """The relative error allowed in each output; 0 means an exact match."""
        own, terms = self._workload.tolerance(), self._workload.terms()
        if own is not None and not 0 <= own < 1:
            raise ValueError(f"a tolerance of {own} would let an output of zeros pass")
        return {
            name: 0.0
            if array.dtype.kind not in "fc"
            else accuracy.default_bound(array.dtype, terms)
            if own is None
            else float(own)
            for name, array in self._seen.items()
        }

    def load(self, trial: Trial) -> None:
        """Rewrite the inputs in place, so that an answer kept for these buffers goes stale."""
        if _forms(trial) != self._forms:
            raise ValueError("`inputs` must give the same names, shapes and types each time")
        for name, values in trial.arrays.items():
            layout = self._layouts[name]
            if trial.layouts[name].steps != layout.steps and (
                layout.may_overlap or not trial.is_extra
            ):
                raise ValueError(f"`{name}` must have the same strides each time, {layout.strides}")
            self._backend.write(self._buffers[name], values)
        self._workload.stage_operands({name: self._buffers[name] for name in trial.arrays})
        self.trial, self._verified = trial, {}

    def prepare(self, *, evict: bool = True) -> Callable[[], object]:
        """Reset the workload and its outputs, outside the clock. Return the call to time."""
        self._workload.reset()
        self._calls += 1
        for name in self._seen:
            if name in self._forms:
                self._backend.write(self._buffers[name], self.trial.inputs[name])
            else:
                self._backend.fill(self._buffers[name], self._poison(name, self._calls))
        self._workload.stage_operands(self._outputs)
        if self._evict and evict:
            self._evict()
        return functools.partial(self._workload.run, **(self.trial.inputs | self._buffers))

    def _poison(self, name: str, call: int) -> Any:
        return accuracy.poison(self._seen[name].dtype, call, finite=name in self._holding_nan)

    def warm_up(self) -> None:
        """Make an untimed call. Its outputs are set aside on the device and checked with the next.

        Checking leaves the host's caches full of other data, and a library with a long way to its
        launch would pay most for that.
        """
        self._backend.time(self.prepare())
        self._collect()
        for name, seen in self._seen.items():
            if name not in self._aside:
                self._aside[name] = self._backend.allocate(seen, output=False)
            self._backend.copy(self._aside[name], self._buffers[name])
        self._warmed_up = True

    def _collect(self) -> None:
        if self.staged:
            self._workload.collect_outputs(self._outputs)
            self._backend.time(lambda: None)  # so it is not taken for work that outlived the clock

    def check_outputs(self) -> None:
        self._collect()
        holding_nan = len(self._holding_nan)
        if self._warmed_up:  # only repeats are warmed up, so the reference has run already
            self._warmed_up = False
            self._check(self._aside, self._calls - 1)
        self._check(self._buffers, self._calls)
        if len(self._holding_nan) > holding_nan:
            # The NaNs that just passed may be the poison's. From now on it is finite.
            self._backend.time(self.prepare())
            self.check_outputs()

    def _check(self, buffers: dict[str, Any], call: int) -> None:
        # All are read before the reference runs, so nothing that it leaves behind can be copied.
        for name, seen in self._seen.items():
            self._backend.read(buffers[name], seen)
        for name, seen in self._seen.items():
            if name not in self._verified or not same_bits(seen, self._verified[name]):
                self._judge(name, seen, call)
                self._verified[name] = seen.copy("K")

    def check_inputs(self) -> None:
        for name, values in self.trial.arrays.items():
            if name not in self._seen:
                after = np.empty_like(values)
                self._backend.read(self._buffers[name], after)
                if not same_bits(after, values):
                    raise Wrong(f"the input `{name}` was changed, and is not an output")

    def _judge(self, name: str, seen: NDArray[Any], call: int) -> None:
        def other_draws() -> Iterator[NDArray[Any]]:
            for _ in range(min(16, accuracy.FEW_ELEMENTS // int(np.isfinite(want).sum()))):
                yield self._trials.draw().expected[name]

        want = self.trial.expected[name]
        if want.shape != seen.shape:
            raise ValueError(f"the reference's `{name}` must have the same shape each time")
        if holds_nan := bool(np.isnan(want).any()):
            self._require_numbers(name)
        try:
            share = accuracy.judge(
                name,
                seen,
                want,
                bound=self.bounds[name],
                strict=self._workload.tolerance() is None,
                exact=self.trial.exact,
                other_draws=other_draws,
            )
        except Wrong as wrong:
            self.check_inputs()  # the cause, where both fail
            if self._is_untouched(name, seen, call) and self._returns_values():
                raise Wrong(
                    f"`run` returns a result, and `{name}` was never written: "
                    + _FILL_IT.format(name)
                ) from None
            raise Wrong(f"{self.trial.purpose}{wrong} (call {call})") from None
        self.worst = max(self.worst, share)
        if holds_nan and name not in self._forms:
            self._holding_nan.add(name)

    def _require_numbers(self, name: str) -> None:
        """Refuse a reference that is all NaN. One number beside other outputs may be NaN."""
        expected = self.trial.expected
        judged = [expected[name]] if expected[name].size > 1 else expected.values()
        if not self.trial.is_extra and all(np.isnan(want).all() for want in judged):
            raise Wrong(
                f"`{name}` cannot be checked, since the reference is NaN in every element: "
                "give `inputs` values whose answer has numbers"
            )

    def _is_untouched(self, name: str, seen: NDArray[Any], call: int) -> bool:
        before = self.trial.inputs[name] if name in self._forms else self._poison(name, call)
        return np.array_equal(seen, np.broadcast_to(before, seen.shape), equal_nan=True)

    def _returns_values(self) -> bool:
        """Call `run` once more to see what it returns, which the clock does not keep."""
        call, returned = self.prepare(), list[object]()
        self._backend.time(lambda: returned.append(call()))
        kinds = Mapping, tuple, list, numbers.Number
        return isinstance(returned[0], kinds) or hasattr(returned[0], "shape")


def _forms(trial: Trial) -> dict[str, tuple[object, ...]]:
    return {name: (a.shape, a.dtype, a.strides) for name, a in trial.arrays.items()}


def _require_output_arguments(workload: Workload, outputs: Arrays) -> None:
    for name in outputs:
        try:
            inspect.signature(workload.run).bind_partial(**{name: None})
        except ValueError:  # a compiled function may have no signature
            return
        except TypeError:
            raise TypeError(
                f"`run` has no argument for the output `{name}`: add one, and "
                + _FILL_IT.format(name)
            ) from None


def _output_arrays(workload: Workload, first: Trial) -> Arrays:
    """Make an empty host array for each output, of the shape and type that `run` will get."""
    declared, inputs = workload.outputs(), first.arrays
    if unknown := declared.keys() - first.expected.keys():
        raise ValueError(f"`outputs` names {sorted(unknown)}, which the reference does not return")
    leading = next(iter(inputs.values()), None)
    arrays = {}
    for name, want in first.expected.items():
        if name in inputs:
            if first.layouts[name].may_overlap:
                raise ValueError(
                    f"`{name}` is an output, but its elements share memory (strides "
                    f"{first.layouts[name].strides}): return a copy of it from `inputs`"
                )
            arrays[name] = np.empty_like(inputs[name])
        elif name in declared:
            arrays[name] = np.empty(want.shape, declared[name])
        elif leading is None or (want.dtype.kind in "biu" and leading.dtype.kind in "fc"):
            arrays[name] = np.empty(want.shape, want.dtype)
        else:
            arrays[name] = np.empty(want.shape, leading.dtype)
    return arrays
