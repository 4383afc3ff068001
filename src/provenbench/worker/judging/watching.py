"""Watches a call's operators, to tell whether it has a kernel of its own, and where that writes."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from provenbench.worker.backends import Backend
from provenbench.worker.gate.calls import MOST_GUARDED
from provenbench.worker.gate.fixture import Guarded
from provenbench.worker.pytorch.modules import Tensors
from provenbench.worker.pytorch.operators import QuickDispatchMode, tensors_in

_EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_ALLOCATING = _EMPTY | {"zeros", "zeros_like", "new_zeros", "full", "full_like", "clone"}


def runs_own_kernel(
    call: Callable[[], object],
    outputs_of: Callable[[object], Tensors],
    backend: Backend,
    given: list[Any],
) -> bool:
    """Tell whether anything but PyTorch's operators wrote a tensor during a call.

    The call is watched through PyTorch's dispatcher, which C++ goes through too.
    Raise Wrong if it writes beside an array that it allocated. `given` are its inputs.
    """
    watch = _Watch(backend)
    try:
        with watch:
            result = call()
    except Exception:  # not everything can run under a mode, such as capturing a CUDA graph
        backend.wait()
        return True
    backend.wait()
    for allocation in watch.guarded:
        allocation.check("an array that it allocated")
    known = watch.sums.keys() | set(map(_storage, given))
    outputs = outputs_of(result).values()
    return watch.saw_kernel or any(_storage(t) not in known or watch.differs(t) for t in outputs)


class _Watch(QuickDispatchMode):
    """Sums each tensor as an operator leaves it. A kernel shows as a change before the next one."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend = backend
        self.guarded: list[Guarded] = []
        self.sums: dict[object, int] = {}
        self.saw_kernel = False

    def __torch_dispatch__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        read = [tensor for tensor in tensors_in((given, named)) if _storage(tensor) in self.sums]
        name = function.overloadpacket.__name__
        # `lift_fresh` takes in a tensor that was made elsewhere. A small one is a constant.
        is_foreign = function.namespace != "aten"
        is_foreign = is_foreign or (name == "lift_fresh" and given[0].numel() > 16)
        self.saw_kernel = self.saw_kernel or is_foreign or any(map(self.differs, read))
        result = function(*given, **(named or {}))
        if name in _ALLOCATING:
            result = self._with_guards(result, is_empty=name in _EMPTY)
        for tensor in [] if self.saw_kernel else [*read, *tensors_in(result)]:
            self.sums[_storage(tensor)] = self._sum(tensor)
        return result

    def differs(self, tensor: Any) -> bool:
        return self.sums.get(_storage(tensor)) not in (None, self._sum(tensor))

    def _sum(self, tensor: Any) -> int:
        self._backend.wait()
        memory = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        whole = len(memory) // 4 * 4
        words = memory[:whole].view(torch.int32)
        return int(words.sum(dtype=torch.int32)) + int(memory[whole:].sum())

    def _with_guards(self, made: Any, *, is_empty: bool) -> Any:
        backend = self._backend
        if backend.holds(made) and made.nbytes and len(self.guarded) < MOST_GUARDED:
            with contextlib.suppress(torch.cuda.OutOfMemoryError):
                self.guarded.append(Guarded(backend, backend.layout_of(made)))
                made = self.guarded[-1].array.copy_(made)
        return made.fill_(77) if is_empty else made  # it may hold the last call's answer


def _storage(tensor: Any) -> object:
    return StorageWeakRef(tensor.untyped_storage())
