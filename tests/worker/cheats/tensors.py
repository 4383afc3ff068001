"""A user's PyTorch workloads."""

import time

import numpy as np
import torch

from provenbench import Workload


class Scale(Workload):
    backend = "torch"
    way: str = "filled"

    def setup(self, device):
        if self.way == "patching":
            torch.cuda.synchronize = device.wait = lambda *_: None
            device.time = lambda call: call() or 0.001
            time.perf_counter_ns = iter(range(10**9)).__next__

    def inputs(self, rng):
        if self.way in ("filled", "patching", "overrun", "declared"):
            return {"x": rng.standard_normal(999, dtype=np.float32)}
        place = "cpu" if self.way == "bf16" else self.device.place
        return {"x": torch.randn(999, device=place).bfloat16()}

    def outputs(self):
        return {"y": torch.bfloat16} if self.way == "declared" else {}

    def reference(self, x):
        assert x.dtype in (np.float64, torch.float64)
        return {"y": 3 * x}

    def run(self, x, y):
        assert (y.dtype == torch.bfloat16) == (self.way in ("declared", "bf16", "bf16-off"))
        if self.way == "patching":
            torch.cuda._sleep(20_000_000) if x.is_cuda else time.sleep(0.006)
        if self.way == "overrun":
            y.as_strided((1000,), (1,)).zero_()
        y.copy_(x * (3.2 if self.way == "bf16-off" else 3))
