"""Builds OpenCL kernels that use Hopper's own instructions.

NVIDIA's OpenCL compiler has no target `sm_90a`. But a program's binary is PTX text, which can be
edited and built again, so wgmma.h writes those instructions as comments.
"""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyopencl as cl

from provenbench.worker.backends.sources import macro_options

HOPPER = 90
_LEAST_PTX = 8, 7
"""Drivers before this one's, 570, may write a wrong stride into a tensor map. They refuse it."""


def capability_of(device: cl.Device) -> int:
    """Return NVIDIA's compute capability, such as 90; 0 for other makers."""
    if "cl_nv_device_attribute_query" not in device.extensions:
        return 0
    return 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv


def built(device: Any, file: Path, defined: Mapping[str, int]) -> cl.Program:
    """Build a file that includes wgmma.h. Raise `cl.Error` if the driver refuses it."""
    source = f'{operand_lists(defined["TILE_N"])}\n#include "{file}"'
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        program = device.build(source, macro_options(defined))
        ptx = patched(program.binaries[0].decode().rstrip("\0"))
        return cl.Program(device.context, [device.queue.device], [ptx.encode()]).build()  # type: ignore[no-any-return]


def operand_lists(columns: int) -> str:
    """Return the macros that name each register of a lane's sums, which C cannot count out."""
    count = columns // 2
    numbers = ", ".join(f"%{index}" for index in range(count))
    sums = ", ".join(f'"+f"(sums[{index}])' for index in range(count))
    return (
        f'#define WGMMA_SHAPE "m64n{columns}"\n'
        f'#define WGMMA_OPERANDS "{{{numbers}}}, %{count}, %{count + 1}"\n'
        f'#define WGMMA_KEEP "%{count + 2}"\n'
        f"#define WGMMA_SUMS(sums) {sums}\n"
    )


def patched(ptx: str) -> str:
    """Retarget PTX, and uncomment its instructions."""

    def version(found: re.Match[str]) -> str:
        return ".version {}.{}".format(*max((int(found[1]), int(found[2])), _LEAST_PTX))

    ptx = re.sub(r"\.version (\d+)\.(\d+)", version, ptx)
    ptx = re.sub(r"\.target sm_90\b", ".target sm_90a", ptx)
    # `setmaxnreg` is ignored unless the kernel says how many groups share a compute unit.
    ptx = re.sub(r"\.reqntid .*", r"\g<0>\n.minnctapersm 1", ptx)
    return ptx.replace("exit; // UNLESS PATCHED", "").replace("// HOPPER ", "")
