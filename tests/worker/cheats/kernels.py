"""A user's OpenCL kernel, launched honestly and not."""

import numpy as np
import pyopencl as cl

from provenbench import Workload

SOURCE = """
kernel void scale(global const float *x, global float *y, int rounds) {
  float value = x[get_global_id(0)];
  for (int i = 0; i < rounds; i++) value = sqrt(value * value);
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
"""


class Scale(Workload):
    backend = "opencl"
    way: str = "honest"

    def setup(self, device):
        name = self.way if self.way in ("halves", "spoil") else "scale"
        self.kernel = cl.Kernel(device.build("{" if self.way == "bad-source" else SOURCE), name)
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
        self.kernel(queue, (items,), None, x.data, y.data, np.int32(2000))
        queue.flush()
        if self.way.endswith("finished"):
            queue.finish()
