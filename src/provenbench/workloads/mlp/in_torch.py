"""The training step in PyTorch, with its fused AdamW: eager, or replayed as a CUDA graph."""

from typing import Any

import torch
import torch.nn.functional as functional

from provenbench.model.workload import Skip
from provenbench.workloads.arrays import Array
from provenbench.workloads.libraries.cublas import require_tf32
from provenbench.workloads.mlp import network
from provenbench.workloads.mlp.network import BATCH, BETA1, BETA2, DECAY, EPSILON, HIDDEN, RATE

_NARROW = {"bf16": torch.bfloat16, "fp16": torch.float16}
_LOSS_SCALE = 256.0  # the gradients of a mean loss would underflow in FP16


class Trainer:
    """The step in PyTorch, under autocast for BF16 and FP16."""

    def __init__(
        self, device: Any, task: network.TrainingTask, precision: str, graph: bool = False
    ) -> None:
        if device.on_host and (graph or precision == "tf32"):
            raise Skip(f"{'a CUDA graph' if graph else 'TF32'} needs an NVIDIA GPU")
        if precision == "tf32":
            if torch.version.hip:  # ROCm reports its version as the capability
                raise Skip("TF32 needs an NVIDIA GPU")
            major, minor = torch.cuda.get_device_capability(device.place)
            require_tf32(10 * major + minor)
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        self._place, self._precision = device.place, precision
        self._images = self._to_device(task.images) / 255
        self._labels = self._to_device(task.labels).long()
        self._order = self._to_device(task.order).long()
        self._initial_weights = list(network.split(task.first_weights).values())
        self._weights = [self._to_device(array).requires_grad_() for array in self._initial_weights]
        self._optimiser = torch.optim.AdamW(
            self._weights, RATE, (BETA1, BETA2), EPSILON, DECAY, fused=True, capturable=graph
        )
        self._losses = torch.zeros(len(task.order), device=self._place)
        self._hidden = torch.zeros(BATCH, HIDDEN, device=self._place)
        self._counter = torch.zeros(1, dtype=torch.long, device=self._place)
        self._number, self.details = 0, {"pytorch": torch.__version__}
        self._step = self._capture_graph() if graph else self._eager
        self._step()  # makes the optimiser create its state

    def start(self) -> None:
        with torch.no_grad():
            for weights, first in zip(self._weights, self._initial_weights, strict=True):
                weights.copy_(self._to_device(first))
            adam_state = (t for state in self._optimiser.state.values() for t in state.values())
            for tensor in (*adam_state, self._losses, self._counter, self._hidden):
                tensor.zero_()
        self._number = 0

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self._step()

    def read(self) -> tuple[Array, Array, Array]:
        states = [self._optimiser.state[weights] for weights in self._weights]
        moments = [state[name] for name in ("exp_avg", "exp_avg_sq") for state in states]
        flat = torch.cat([tensor.detach().ravel() for tensor in (*self._weights, *moments)])
        return flat.cpu().numpy(), self._hidden.float().cpu().numpy(), self._losses.cpu().numpy()

    def _to_device(self, array: Array) -> Any:
        return torch.tensor(array, device=self._place)

    def _eager(self) -> None:
        self._losses[self._number] = self._train_on(self._order[self._number])
        self._number += 1

    def _capture_graph(self) -> Any:
        def step() -> None:
            loss = self._train_on(self._order.index_select(0, self._counter)[0])
            self._losses.index_copy_(0, self._counter, loss[None])
            self._counter += 1

        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            step()
        return graph.replay

    def _train_on(self, samples: Any) -> Any:
        (w1, b1, w2, b2), narrow = self._weights, _NARROW.get(self._precision)
        self._optimiser.zero_grad()
        with torch.autocast(self._place.type, narrow, enabled=bool(narrow), cache_enabled=False):
            hidden = torch.addmm(b1, self._images.index_select(0, samples), w1).relu_()
            logits = torch.addmm(b2, hidden, w2)
            loss = functional.cross_entropy(logits, self._labels.index_select(0, samples))
        if self._precision == "fp16":
            (loss * _LOSS_SCALE).backward()
            torch._foreach_div_([weights.grad for weights in self._weights], _LOSS_SCALE)
        else:
            loss.backward()
        self._optimiser.step()
        self._hidden = hidden.detach()
        return loss.detach()
