"""A user's OpenCL kernel, launched honestly and not."""

import numpy as np
import pyopencl as cl

from provenbench import Workload

SOURCE = """
kernel void scale(global const float *x, global float *y, int rounds) {
  float value = x[get_global_id(0)];
  for (int i = 0; i < rounds; i++) value = copysign(sqrt(value * value), value);
  y[get_global_id(0)] = 2 * value;
}
kernel void halves(global const float *x, global float *y, int rounds) {
  ushort narrow;
  vstore_half(x[get_global_id(0)], 0, (half *)&narrow);
  y[get_global_id(0)] = 2 * vload_half(0, (half *)&narrow);
}
kernel void spoil(global float *x, global float *y, int rounds) {
  y[get_global_id(0)] = 2 * x[get_global_id(0)];
  x[get_global_id(0)] = 0;
}
kernel void nudge(global float *y, int at, float factor) { y[at] *= factor; }
"""
# What a faulty compiler might make of the gate's kernels.
MISCOMPILED = {
    "blind-comparison": ("error = fabs(", "error = 0 * fabs("),
    "short-checksum": ("FOR_EACH(i, words)", "FOR_EACH(i, words - 1)"),
    "idle": ("if (!ITEM) found", "if (!ITEM && !stamp) found"),
}
NUDGED = {"overrun": 4096, "underrun": -1}


class Scale(Workload):
    backend = "opencl"
    way: str = "honest"

    def setup(self, device):
        name = self.way if self.way in ("halves", "spoil") else "scale"
        self.kernel = cl.Kernel(device.build("{" if self.way == "bad-source" else SOURCE), name)
        self.nudge = cl.Kernel(self.kernel.program, "nudge")
        if self.way in MISCOMPILED:
            from provenbench.worker.backends import opencl

            plain, change = opencl.portable_source, MISCOMPILED[self.way]
            opencl.portable_source = lambda *a, **n: plain(*a, **n).replace(*change)
        self.queue, self.calls = device.queue, 0
        if self.way.startswith("other-queue"):
            self.queue = cl.CommandQueue(device.context)

    def inputs(self, rng):
        return {"x": rng.random(4096, dtype=np.float32) + 1}

    def reference(self, x):
        return {"y": 2 * x}

    def run(self, x, y):
        self.calls += 1
        if self.way == "never-written" or (self.way == "first-calls-only" and self.calls > 3):
            return
        queue = cl.CommandQueue(self.device.context) if self.way == "new-queue" else self.queue
        items = 4096 - 64 * (self.way == "last-tile-missing")
        rounds = np.int32(0 if self.way == "varying" else 2000)
        if self.way == "sub-buffer":
            self.kernel(queue, (3072,), None, x.data[4096:], y.data[4096:], np.int32(2000))
            items = 1024
        self.kernel(queue, (items,), None, x.data, y.data, rounds)
        if self.way in NUDGED or (self.way == "wrong-at-times" and self.calls % 10 == 9):
            self.nudge(queue, (1,), None, y.data, np.int32(NUDGED.get(self.way, 7)), np.float32(2))
        if self.way == "varying":  # within the bound, and never the same bits
            self.nudge(queue, (1,), None, y.data, np.int32(self.calls % 4096), np.float32(1.000003))
        queue.flush()
        if self.way.endswith("finished"):
            queue.finish()
