"""A loaded problem: its inputs, its model with the weights of a seed, and the model's outputs."""

import contextlib
import functools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from provenbench.model.judging import Task
from provenbench.model.workload import Skip
from provenbench.worker.gradients.differentiation import upstream_name
from provenbench.worker.judging.calls import CallPlan, ModelCall
from provenbench.worker.judging.definitions import Definition
from provenbench.worker.judging.formats import Arguments, Format, KernelBench
from provenbench.worker.judging.weights import paired_weights, vary_constants
from provenbench.worker.pytorch import autograd, modules, precisions, tf32
from provenbench.worker.pytorch.modules import Tensors
from provenbench.worker.pytorch.precisions import TORCH_TYPES


class LoadedProblem:
    def __init__(self, task: Task, place: Any, *, allows_tf32: bool = False) -> None:
        """`place` is the `torch.device` on which everything is made."""
        self.task, self.place = task, place
        tf32.allow_tf32(allows_tf32)
        self._keeping_tf32 = functools.partial(tf32.keeping_tf32, allows_tf32)
        with self._keeping_tf32():
            line = task["line"]
            self.format: Format = Definition(line, place) if line else KernelBench(task)
        self.plan = CallPlan()

    def candidate_class(self, path: Path) -> Any:
        if not path.is_file():
            advice = f"to judge the files in a folder, write `{path.parent.name}/*`"
            raise Skip(f"there is no candidate {path.name}; {advice}")
        return self.format.candidate_class(path)

    def survey(self) -> None:
        """Call the model once to make the `plan`: its mode, its buffers and its gradients."""
        generators = torch.cuda if self.place.type == "cuda" else torch
        for training in (True, False):  # a call that draws random numbers, as dropout does, is out
            self.plan = CallPlan(training=training)
            model, arguments = self.model(0), self._drawn(0)
            marked = (
                autograd.differentiable_among(arguments.values) if self.task["timed_pass"] else []
            )
            arguments = arguments.changed(lambda tensor: self._placed(tensor).clone())
            for name in marked:
                arguments.tensors[name].requires_grad_()
            buffers = {name: b.clone() for name, b in modules.checked_buffers(model).items()}
            random_state = generators.get_rng_state()
            with self.recording():
                outputs = self.format.named_outputs(model(*arguments.nested()), of_reference=True)
            if torch.equal(random_state, generators.get_rng_state()):
                break
        ends = {name: output for name, output in outputs.items() if output.requires_grad}
        leaves = set(map(id, autograd.leaves_of(ends.values())))
        self.plan = self.plan._replace(
            timed_pass=self.task["timed_pass"],
            buffers=tuple(modules.differing(buffers, dict(model.named_buffers()))),
            inputs=tuple(name for name in marked if id(arguments.tensors[name]) in leaves),
            weights=tuple(name for name, w in model.named_parameters() if id(w) in leaves),
            upstream=tuple((name, tuple(end.shape), end.dtype) for name, end in ends.items()),
        )
        if self.plan.is_backward and not (self.plan.inputs or self.plan.weights):
            raise Skip("the problem has no backward pass: none of its outputs has a gradient")

    def recording(self) -> contextlib.AbstractContextManager[object]:
        """Return a context in which autograd records a call, if the task has gradients."""
        return torch.set_grad_enabled(bool(self.task["timed_pass"]))  # type: ignore[no-any-return]

    def arguments(self, seed: int) -> Arguments:
        arguments = self._drawn(seed).changed(self._placed)
        upstream = {
            upstream_name(name): torch.randn(shape, dtype=dtype, device=self.place)
            for name, shape, dtype in (self.plan.upstream if self.plan.is_backward else ())
        }
        return arguments._replace(values=arguments.values | upstream)

    def model(self, seed: int) -> Any:
        model = self._constructed(self.format.model_class, seed)
        vary_constants(model, seed)
        return self._finished(model)

    def call_of(self, model: Any) -> ModelCall:
        """Return the call of one of the problem's own models."""
        name_outputs = functools.partial(self.format.named_outputs, of_reference=True)
        return ModelCall(model, self.plan, name_outputs)

    def counterpart(self, kind: Any, seed: int, *, copies: bool) -> tuple[ModelCall, list[str]]:
        """Return the call of a candidate's model, and the problem's weights that it lacks.

        It draws its weights from the same seed. With `copies`, it is given the problem's too.
        """
        original = self._constructed(self.format.model_class, seed)
        candidate = self._constructed(kind, seed)
        pairs, missing = paired_weights(original, candidate, copies=copies)
        vary_constants(original, seed)
        for source, target in pairs:
            target.detach().copy_(source.detach().reshape(target.shape))
        name_outputs = functools.partial(self.format.named_outputs, of_reference=False)
        models = self._finished(candidate), self._finished(original)
        return ModelCall(models[0], self.plan, name_outputs, models[1]), missing

    def outputs_at(self, precision: str | None, arguments: Arguments, seed: int) -> Tensors:
        """Call the model in FP64, as if in a narrower format, or in its own types for None."""
        copy, model = functools.partial(precisions.copied_at, precision), self.model(seed)
        if precision:
            precisions.cast_model(model, copy)
        call, arguments = self.call_of(model), arguments.changed(copy)
        with contextlib.ExitStack() as modes:
            modes.enter_context(self.recording())
            modes.enter_context(precisions.computing_at(precision))
            modes.enter_context(
                precisions.widening_casts() if precision == "fp64" else tf32.Tf32KeptOff()
            )
            return call.outputs(call.prepared(arguments)())

    def _drawn(self, seed: int) -> Arguments:
        with self._seeded(seed), self._keeping_tf32():
            return self.format.draw()

    def _placed(self, tensor: Any) -> Any:
        return self._typed(tensor.detach().to(self.place))

    def _constructed(self, kind: Any, seed: int) -> Any:
        with self._seeded(seed), self._keeping_tf32():
            given = self.format.init_inputs()
        # A candidate may choose TF32, and is judged by it.
        is_problems = kind is self.format.model_class
        guard = self._keeping_tf32() if is_problems else contextlib.nullcontext()
        with self._seeded(seed + 1), guard, torch.no_grad():
            return kind(*given).to(self.place)

    def _finished(self, model: Any) -> Any:
        precisions.cast_model(model, self._typed)
        return model if self.plan.training else model.eval()

    def _typed(self, tensor: Any) -> Any:
        dtype = self.task["dtype"]
        return precisions.cast(tensor, TORCH_TYPES[dtype]) if dtype else tensor

    @contextlib.contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        seed %= 2**32
        torch.default_generator.manual_seed(seed)
        if self.place.type == "cuda":
            torch.cuda.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        with self.place:
            yield
