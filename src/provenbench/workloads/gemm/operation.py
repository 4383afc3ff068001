"""`timing: operation` times a product as a library's public function would run it."""

import itertools
from collections.abc import Mapping
from time import perf_counter_ns
from typing import Any

import numpy as np

from provenbench.workloads.libraries.call import Implementation

_PARTS = ("allocation", "recording", "submission", "synchronisation")


class Operation:
    """A product that allocates its output, submits the work and waits, in every call."""

    def __init__(self, device: Any, product: Implementation, like: Any) -> None:
        self._device, self._product, self._like = device, product, like
        self._marks: list[int] = []
        self.details = product.details

    def __call__(self, a: Any, b: Any, c: Any) -> None:
        device, product, is_first = self._device, self._product, not self._marks
        marks = self._marks = [perf_counter_ns()]
        self._output = device.allocate(self._like, output=False)
        product.allocate()
        marks.append(perf_counter_ns())
        submit = product.record((a, b, self._output))
        marks.append(perf_counter_ns())
        if is_first:
            product.launch_first(submit)
        else:
            submit()
        marks.append(perf_counter_ns())
        device.wait()
        marks.append(perf_counter_ns())

    def collect(self, outputs: Mapping[str, object]) -> None:
        """Copy the last call's output to the gate's buffer. This is not timed."""
        self._device.copy(outputs["c"], self._output)
        # The next call may be given this same memory, which must not already hold the right answer.
        self._device.fill(self._output, self._like.dtype.type(np.nan))
        self._device.wait()
        del self._output

    def parts(self) -> dict[str, float]:
        spans = ((end - start) / 1e6 for start, end in itertools.pairwise(self._marks))
        return dict(zip(_PARTS, spans, strict=True))
