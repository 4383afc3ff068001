"""The step as five cuBLAS products with small kernels between them, replayed as a CUDA graph.

Without the graph, the time would be Python's.
"""

import ctypes
from ctypes import byref, c_char_p, c_float, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from provenbench.worker.backends.cuda import driver_call
from provenbench.workloads.libraries.cublas import check, opened
from provenbench.workloads.mlp.resident import Resident
from provenbench.workloads.mlp.task import (
    BATCH,
    CLASSES,
    CONSTANTS,
    HIDDEN,
    PARAMETERS,
    PIXELS,
    Array,
    Task,
    c_defines,
)

# cublasComputeType_t. The matrices stay in FP32, and cuBLAS narrows them.
_COMPUTE = {"fp32": 68, "fp16": 74, "bf16": 75, "tf32": 77}
_FLOAT, _DEFAULT_ALGORITHM, _STEPS_A_GRAPH = 0, -1, 16


class Trainer(Resident):
    def __init__(self, device: Any, task: Task, precision: str) -> None:
        self._cublas, self._handle, details = opened(device)
        self._module, self._compute = _compiled(device), _COMPUTE[precision]
        super().__init__(device, task)
        self.details = details | {"launch": "graph"}
        self._state, self._hidden = self.changing(task.first_state), self.zeros(BATCH, HIDDEN)
        self._x, self._logits = self.zeros(BATCH, PIXELS), self.zeros(BATCH, CLASSES)
        self._of_hidden, self._gradient = self.zeros(BATCH, HIDDEN), self.zeros(PARAMETERS)
        self._counters = self.changing(np.zeros(2, np.int32))
        self._step()  # cuBLAS allocates on first use, which a capture forbids
        self._graphs = {steps: self._captured(steps) for steps in (_STEPS_A_GRAPH, 1)}

    def advance(self, steps: int) -> None:
        for graph, count in zip(self._graphs.values(), divmod(steps, _STEPS_A_GRAPH), strict=True):
            for _ in range(count):
                driver_call("cuGraphLaunch", graph, self.device.stream)

    def read(self) -> tuple[Array, Array, Array]:
        return self.fetched(self._state), self.fetched(self._hidden), self.fetched(self.losses)

    def _captured(self, steps: int) -> c_void_p:
        graph, ready = c_void_p(), c_void_p()
        self.device.wait()
        driver_call("cuStreamBeginCapture_v2", self.device.stream, 2)
        for _ in range(steps):
            self._step()
        driver_call("cuStreamEndCapture", self.device.stream, byref(graph))
        driver_call("cuGraphInstantiateWithFlags", byref(ready), graph, ctypes.c_uint64(0))
        return ready

    def _step(self) -> None:
        state, gradient, counters = self._state, self._gradient, self._counters
        x, hidden, logits, of_hidden = (
            a.pointer for a in (self._x, self._hidden, self._logits, self._of_hidden)
        )
        w2, of_w2 = (c_void_p(a.pointer.value + 4 * CONSTANTS["W2"]) for a in (state, gradient))
        self._launch("gather", BATCH, PIXELS // 4, self.images, self.order, counters, self._x)
        self._product(hidden, x, state.pointer, BATCH, HIDDEN, PIXELS)
        self._launch("activate", BATCH, HIDDEN, state, self._hidden)
        self._product(logits, hidden, w2, BATCH, CLASSES, HIDDEN)
        self._launch(
            "softmax",
            1,
            BATCH,
            state,
            self.labels,
            self.order,
            counters,
            self._logits,
            gradient,
            self.losses,
        )
        self._product(of_w2, hidden, logits, HIDDEN, CLASSES, BATCH, "a")
        self._product(of_hidden, logits, w2, BATCH, HIDDEN, CLASSES, "b")
        self._launch("deactivate", HIDDEN, BATCH, self._hidden, self._of_hidden, gradient)
        self._product(gradient.pointer, x, of_hidden, PIXELS, HIDDEN, BATCH, "a")
        self._launch(
            "adamw", -(-PARAMETERS // 256), 256, gradient, self.corrections, counters, state
        )

    def _product(
        self, c: Any, a: Any, b: Any, m: int, n: int, k: int, transposed: str = ""
    ) -> None:
        """Row-major C = A·B, which to cuBLAS is Cᵀ = Bᵀ·Aᵀ."""
        of_a, of_b = transposed == "a", transposed == "b"
        operands = b, _FLOAT, k if of_b else n, a, _FLOAT, m if of_a else k
        result = byref(c_float(0)), c, _FLOAT, n, self._compute, _DEFAULT_ALGORITHM
        sizes = int(of_b), int(of_a), n, m, k
        check(
            self._cublas.cublasGemmEx(self._handle, *sizes, byref(c_float(1)), *operands, *result)
        )

    def _launch(self, name: str, blocks: int, threads: int, *arrays: Any) -> None:
        kernel = c_void_p()
        driver_call("cuModuleGetFunction", byref(kernel), self._module, name.encode())
        arguments = (c_void_p * len(arrays))(*(ctypes.addressof(array.pointer) for array in arrays))
        grid = blocks, 1, 1, threads, 1, 1
        driver_call("cuLaunchKernel", kernel, *grid, 0, self.device.stream, arguments, None)


def _compiled(device: Any) -> c_void_p:
    nvrtc, program, size, module = device.library("nvrtc"), c_void_p(), c_size_t(), c_void_p()
    source = Path(__file__).with_name("between.cu").read_bytes()
    options = [option.encode() for option in (*c_defines(), f"-arch=sm_{device.capability}")]
    nvrtc.nvrtcCreateProgram(byref(program), source, b"between.cu", 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (c_char_p * len(options))(*options))
    wanted = "ProgramLog" if failed else "CUBIN"
    getattr(nvrtc, f"nvrtcGet{wanted}Size")(program, byref(size))
    getattr(nvrtc, f"nvrtcGet{wanted}")(program, made := ctypes.create_string_buffer(size.value))
    if failed:
        raise RuntimeError(f"NVRTC failed: {made.value.decode(errors='replace')}")
    driver_call("cuModuleLoadData", byref(module), made)
    return module
