"""The answer of a workload's reference to one trial, for an output that missed its least bound."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Wrong
from provenbench.worker.gate import arrays
from provenbench.worker.gate.answers import Answer, Change, InputPrecisions, Outputs
from provenbench.worker.gate.references import AS_SET, Reference, ReferenceInputs, Values


class NoOwnError(Exception):
    """The reference runs only in FP64, so its error in the inputs' types is not known."""


class ReferenceAnswer(Answer):
    def __init__(
        self,
        reference: Reference,
        given: ReferenceInputs,
        exact: Outputs,
        types: Mapping[str, str],
        precisions: InputPrecisions,
        *,
        terms: int,
        are_gradients: bool,
    ) -> None:
        super().__init__(exact, types, precisions, terms=terms, are_gradients=are_gradients)
        self._reference, self._given = reference, given
        self.is_on_host = all(isinstance(want, np.ndarray) for want in exact.values())

    def arrays(self) -> Mapping[str, Any]:
        return {name: values.workable for name, values in self._given.arrays.items()}

    def outputs(self, emulated: str | None, change: Change | None = None) -> Outputs:
        given = self._given.changed(change) if change else self._given
        if not emulated:
            return self._rerun(given, None)
        nearest = functools.partial(arrays.rounded_to, emulated)
        outputs = self._rerun(given.changed(nearest), emulated)
        return {n: nearest(v) if arrays.is_floating(v) else v for n, v in outputs.items()}

    def outputs_in_fp64(self, replaced: Mapping[str, NDArray[np.float64]]) -> Outputs:
        return self._kept(self._reference.answers(self._given.replacing(replaced)))

    def reference_uses_tf32(self, name: str) -> bool:
        """Tell whether the library's settings make the reference itself miss the bound of FP32.

        By default PyTorch's convolutions use TF32 on a GPU, and so do JAX's products.
        """
        if self.types[name] != "fp32" or not self._reference.backend.may_default_to_tf32:
            return False
        try:
            self.check(name, self._rerun(self._given, AS_SET)[name], None, strict=False)
        except Wrong:
            return True
        return False

    def _rerun(self, given: ReferenceInputs, precision: str | None) -> Outputs:
        try:
            outputs = self._kept(
                self._reference.rerun(given, precision, is_changed=given is not self._given)
            )
        except Exception as error:
            raise NoOwnError from error
        if outputs.keys() != self.expected.keys():
            raise NoOwnError
        return outputs

    def _kept(self, answers: Mapping[str, Values]) -> Outputs:
        return {name: v.host if self.is_on_host else v.workable for name, v in answers.items()}
