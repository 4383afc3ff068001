"""Builds OpenCL kernels that use instructions which only Hopper has.

NVIDIA's OpenCL compiler has no target `sm_90a`. But a program's binary is PTX text, which can be
edited and built again. So wgmma.h writes those instructions as comments, and `_patch` uncomments
them.
"""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyopencl as cl

from provenbench.worker.backends.kernels import macro_options

HOPPER = 90
_MIN_PTX = 8, 7
"""Drivers before 570 may write a wrong stride into a tensor map. They refuse this PTX version."""


def capability_of(device: cl.Device) -> int:
    """Return NVIDIA's compute capability, such as 90, or 0 for other vendors."""
    if "cl_nv_device_attribute_query" not in device.extensions:
        return 0
    return 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv


def build(device: Any, file: Path, macros: Mapping[str, int]) -> cl.Program:
    """Build a file that includes wgmma.h. Raise `cl.Error` if the driver refuses it."""
    source = f'{_operand_macros(macros["TILE_N"])}\n#include "{file}"'
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        program = device.build(source, macro_options(macros))
        ptx = _patch(program.binaries[0].decode().rstrip("\0"))
        return cl.Program(device.context, [device.queue.device], [ptx.encode()]).build()  # type: ignore[no-any-return]


def _operand_macros(columns: int) -> str:
    """Return macros that list each of a thread's accumulators, which C cannot generate."""
    count = columns // 2
    numbers = ", ".join(f"%{index}" for index in range(count))
    sums = ", ".join(f"SUM_REGISTER(sums[{index}])" for index in range(count))
    return (
        f'#define WGMMA_SHAPE "m64n{columns}"\n'
        f'#define WGMMA_OPERANDS "{{{numbers}}}, %{count}, %{count + 1}"\n'
        f'#define WGMMA_KEEP "%{count + 2}"\n'
        f"#define WGMMA_SUMS(sums) {sums}\n"
    )


def _patch(ptx: str) -> str:
    """Retarget PTX to `sm_90a`, and uncomment the Hopper instructions."""

    def version(match: re.Match[str]) -> str:
        return ".version {}.{}".format(*max((int(match[1]), int(match[2])), _MIN_PTX))

    ptx = re.sub(r"\.version (\d+)\.(\d+)", version, ptx)
    ptx = re.sub(r"\.target sm_90\b", ".target sm_90a", ptx)
    # `setmaxnreg` is ignored unless the kernel declares how many blocks share an SM.
    ptx = re.sub(r"\.reqntid .*", r"\g<0>\n.minnctapersm 1", ptx)
    return ptx.replace("exit; // UNLESS PATCHED", "").replace("// HOPPER ", "")
