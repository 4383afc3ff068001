"""The right answer of a problem's model to one trial, and the check of a candidate's output."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from provenbench.model.precisions import PRECISIONS, coarsest
from provenbench.model.workload import Wrong
from provenbench.worker.gate import arrays
from provenbench.worker.gate.answers import Answer, Change, InputPrecisions, Outputs
from provenbench.worker.judging.formats import Arguments
from provenbench.worker.judging.problems import LoadedProblem
from provenbench.worker.timing.sampler import settle

_LEAST_TERMS = 4096
"""A problem does not tell the length of its sums, so the least bound allows for this many."""
_LARGE_CACHE_BYTES = 2**30


def free_large_cache(place: Any) -> None:
    """Give PyTorch's cached memory on a GPU back, so that the other processes have room."""
    if place.type == "cuda" and torch.cuda.memory_reserved(place) > _LARGE_CACHE_BYTES:
        torch.cuda.empty_cache()


@contextlib.contextmanager
def whole_device(place: Any) -> Iterator[None]:
    """Use the whole device for a while, and then leave it to the candidates."""
    if place.type == "cuda":
        try:
            yield
        finally:
            free_large_cache(place)
        return
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    try:
        yield
    finally:
        torch.set_num_threads(1)
        settle()


class ModelAnswer(Answer):
    def __init__(
        self,
        problem: LoadedProblem,
        arguments: Arguments,
        seed: int,
        types: Mapping[str, str],
        inputs: InputPrecisions,
        *,
        is_quick: bool = False,
    ) -> None:
        """`seed` is that of the weights. A quick answer is not worth starting threads for."""
        self._problem, self._arguments, self._seed = problem, arguments, seed
        self.working = (
            contextlib.nullcontext if is_quick else functools.partial(whole_device, problem.place)
        )
        self.declared = problem.task["precision"]
        with self.working():
            exact = self.outputs_in_fp64({})
            are_gradients = problem.plan.is_backward
            super().__init__(exact, types, inputs, terms=_LEAST_TERMS, are_gradients=are_gradients)
            self.bounds = {name: self.bound(name, self.declared) for name in exact}

    def arrays(self) -> Mapping[str, Any]:
        return self._arguments.tensors

    def outputs(self, emulated: str | None, change: Change | None = None) -> Outputs:
        arguments = self._arguments
        if change:
            arguments = arguments.changed(lambda t: arrays.change_in_place(t.clone(), change))
        return self._problem.outputs_at(emulated, arguments, self._seed)

    def outputs_in_fp64(self, replaced: Mapping[str, NDArray[np.float64]]) -> Outputs:
        tensors = {n: torch.from_numpy(v).to(self._problem.place) for n, v in replaced.items()}
        arguments = self._arguments._replace(values=self._arguments.values | tensors)
        return self._problem.outputs_at("fp64", arguments, self._seed)

    def judge(self, name: str, got: Any, *, strict: bool) -> tuple[float, str]:
        """Return an output's error over its bound, and the most exact precision that it meets.

        Raise Wrong unless it meets the declared precision.
        """
        declared = coarsest(self.declared or self.types[name], self.types[name])
        try:
            share = self.check(name, got, declared, strict=strict).share
        except Wrong as wrong:
            raise Wrong(f"{wrong}{self.advice(name, got, declared, strict=strict)}") from None
        finer = PRECISIONS[PRECISIONS.index(self.types[name]) : PRECISIONS.index(declared)]
        return share, self.first_met(name, got, finer, strict=strict) or declared
