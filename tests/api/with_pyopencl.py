"""Prints the rows of `pb.bench` on pyopencl arrays. Drivers load once, so this is a program."""

import statistics
import sys
from unittest import mock

import numpy as np
import pyopencl as cl
import pyopencl.array

import provenbench as pb
from provenbench.analysis.compare import side_by_side

kind = getattr(cl.device_type, sys.argv[1])
context = cl.Context(
    [next(d for p in cl.get_platforms() for d in p.get_devices() if d.type & kind)]
)
queue, other = cl.CommandQueue(context), cl.CommandQueue(context)
SOURCE = """kernel void scale(global const float *x, global float *y, int rounds) {
  float value = x[get_global_id(0)];
  for (int i = 0; i < rounds; i++) value = copysign(sqrt(value * value), value);
  y[get_global_id(0)] = 2 * value;
}"""
kernel = cl.Kernel(cl.Program(context, SOURCE).build(), "scale")


def scale(x, rounds=20, on=queue, items=4096):
    y = pyopencl.array.empty_like(x)
    kernel(on, (items,), None, x.data, y.data, np.int32(rounds))
    on.flush()
    return y


side_by_side.SideBySide.for_each = spy = mock.Mock(wraps=side_by_side.SideBySide.for_each)
table = pb.bench(
    {
        "slow": lambda x: scale(x, 3000),
        "quick": scale,
        "operators": lambda x: 2 * x,
        "short": lambda x: scale(x, items=4032),
        "other queue": lambda x: scale(x, 3000, other),
    },
    inputs=lambda rng: pyopencl.array.to_device(queue, 1 + rng.random(4096, np.float32)),
    reference=lambda x: 2 * np.asarray(x),
    seconds=0.05,
)
table["device_rounds"] = [
    [
        (statistics.median(process.device_ms), process.disturbed)
        for process in sorted([*record.processes, *record.set_aside], key=lambda p: p.round)
    ]
    for record in spy.call_args.args[0][0]
]
print(table.to_json(orient="records", date_format="iso"))
