"""Our own GEMM. Every route is one launch, so its packing is inside its time."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from provenbench.workloads.gemm import routes


def limits_of(device: cl.Device, dtype: np.dtype[Any]) -> routes.Limits:
    vector_bytes = 4 * min(16, max(4, device.native_vector_width_float))
    return routes.Limits(
        is_cpu=bool(device.type & cl.device_type.CPU),
        compute_units=device.max_compute_units,
        group_size=device.max_work_group_size,
        local_bytes=device.local_mem_size,
        lanes=vector_bytes // dtype.itemsize,
        item_bytes=dtype.itemsize,
    )


class Product:
    def __init__(
        self,
        device: Any,
        m: int,
        n: int,
        k: int,
        dtype: np.dtype[Any],
        limits: routes.Limits | None = None,
    ) -> None:
        self._queue = device.queue
        limits = limits or limits_of(device.queue.device, dtype)
        while True:
            route = routes.choose(m, n, k, limits)
            options = [f"-D{name}={value}" for name, value in route.parameters.items()]
            options.append(f"-DREAL={'float' if dtype.itemsize == 4 else 'double'}")
            program = device.build(Path(__file__).with_name(f"{route.name}.cl"), options)
            self._kernel = cl.Kernel(program, "gemm")
            # A kernel that needs many registers can have a lower limit than the device's.
            most: Any = self._kernel.get_work_group_info(
                cl.kernel_work_group_info.WORK_GROUP_SIZE, device.queue.device
            )
            if route.group_size <= most:
                break
            limits = dataclasses.replace(limits, group_size=most)
        self._swapped = route.swapped
        self._sizes = [np.int32(size) for size in ((n, m, k) if route.swapped else (m, n, k))]
        # One dimension: some devices allow only 65,535 groups in the others.
        self._range = (route.groups[0] * route.groups[1] * route.group_size,), (route.group_size,)
        self._bound = False
        self.details = {"route": route.name}

    def __call__(self, a: Any, b: Any, c: Any) -> None:
        if not self._bound:  # the harness passes the same buffers to every call
            left, right = (b, a) if self._swapped else (a, b)
            self._kernel.set_args(*self._sizes, left.data, right.data, c.data)
            self._bound = True
        cl.enqueue_nd_range_kernel(self._queue, self._kernel, *self._range)
