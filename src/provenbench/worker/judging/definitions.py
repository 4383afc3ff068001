"""One workload line of a definition, as a problem. Its `run` and its solutions become models."""

import contextlib
import functools
import inspect
import numbers
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from provenbench.files.digests import digest
from provenbench.model.judging import TensorSpec, WorkloadLine
from provenbench.model.workload import Wrong
from provenbench.worker.judging import solutions
from provenbench.worker.judging.defined_inputs import drawn, stored, torch_type
from provenbench.worker.judging.formats import Arguments, Format, plain_tensors_in
from provenbench.worker.judging.sources import SourceFile
from provenbench.worker.pytorch.modules import Tensors


class Returning(torch.nn.Module):  # type: ignore[misc]
    """A function that returns its outputs."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__()
        self.forward = function


class Filling(torch.nn.Module):  # type: ignore[misc]
    """A function in destination-passing style, which gets its outputs as the last arguments."""

    def __init__(self, function: Callable[..., object], specs: dict[str, TensorSpec]) -> None:
        super().__init__()
        self._function, self._specs = function, specs
        self.destinations: list[Any] = []

    def allocate(self, new_tensor: Callable[[Any], Any]) -> None:
        """Make the outputs, each from a tensor without data that has its shape and type."""
        self.destinations = [
            new_tensor(torch.empty(spec["shape"] or [], dtype=torch_type(spec), device="meta"))
            for spec in self._specs.values()
        ]

    def clear(self) -> None:
        """Fill the outputs with zeros, on which SOL-ExecBench lets a solution count."""
        for destination in self.destinations:
            destination.zero_()

    def forward(self, *inputs: Any) -> object:
        self._function(*inputs, *self.destinations)
        return self.destinations


class Definition(Format):
    def __init__(self, line: WorkloadLine, place: Any) -> None:
        self._line, self._place = line, place
        for spec in (*line["inputs"].values(), *line["outputs"].values()):
            torch_type(spec)
        file = Path(tempfile.mkdtemp(), "reference.py")  # Triton reads a kernel's source from it
        file.write_text(line["reference"], "utf-8")
        self._module = SourceFile(file).run({}, {})
        sys.path.remove(str(file.parent))
        for name in filter(None, ("run", line["custom_inputs_entrypoint"])):
            if not callable(getattr(self._module, name, None)):
                raise TypeError(f"the definition's reference has no function `{name}`")
        self.model_class = functools.partial(Returning, self._module.run)
        self.digest = digest([line["reference"], line["axes"]])
        self._stored = functools.cache(lambda name: stored(name, line))

    def draw(self) -> Arguments:
        line, values = self._line, {}
        scalars = {n: source["value"] for n, source in line["sources"].items() if "value" in source}
        entry = line["custom_inputs_entrypoint"]
        custom = getattr(self._module, entry)(line["axes"] | scalars, self._place) if entry else {}
        for name, source in line["sources"].items():
            if source["type"] == "custom" and name not in custom:
                raise TypeError(f"`{entry}` gives no input `{name}`")
            if source["type"] == "safetensors":
                values[name] = self._stored(name)
            elif source["type"] == "random":
                values[name] = drawn(name, line)
            else:
                values[name] = (scalars if name in scalars else custom)[name]
        return Arguments(values, pytree.tree_structure([0] * len(values)))

    def candidate_class(self, path: Path) -> Any:
        if path.suffix == ".py":
            if not callable(run := getattr(SourceFile(path).run({}, {}), "run", None)):
                raise TypeError(f"{path.name} has no function `run`")
            return functools.partial(Returning, run)
        solution = solutions.Solution.at(path)
        function = solutions.built(solution, self._place)
        self._require_signature(function, solution)
        if solution.fills_outputs:
            return functools.partial(Filling, function, self._line["outputs"])
        return functools.partial(Returning, function)

    def _require_signature(self, function: Any, solution: solutions.Solution) -> None:
        names = [*self._line["inputs"], *(self._line["outputs"] if solution.fills_outputs else ())]
        try:
            with contextlib.suppress(ValueError):  # a compiled function has no signature
                inspect.signature(function).bind(*names)
        except TypeError:
            style = "true, the default" if solution.fills_outputs else "false"
            raise TypeError(
                f"`{solution.entry_function}` must take ({', '.join(names)}), since its "
                f"`destination_passing_style` is {style}"
            ) from None

    def named_outputs(self, result: Any, *, of_reference: bool) -> Tensors:
        specs, kind = self._line["outputs"], type(result)
        if issubclass(kind, dict):
            values = [dict.get(result, name) for name in specs]
        elif issubclass(kind, tuple | list):
            values = list((tuple if issubclass(kind, tuple) else list).__iter__(result))
        else:
            values = [result]
        if result is None and not of_reference:
            raise Wrong("it returns nothing, and its `destination_passing_style` is false")
        if len(values) != len(specs):
            raise Wrong(f"it returns {len(values)} outputs, and the definition has {len(specs)}")
        outputs = {}
        for (name, spec), value in zip(specs.items(), values, strict=True):
            if type(value) in (bool, int, float) or (
                of_reference and isinstance(value, numbers.Real)
            ):
                value = torch.tensor(value, dtype=torch_type(spec), device=self._place)
            if len(tensors := list(plain_tensors_in(value))) != 1:
                raise Wrong(f"it returns no tensor for `{name}`")
            outputs[name] = tensors[0].to(torch_type(spec)) if of_reference else tensors[0]
        return outputs
