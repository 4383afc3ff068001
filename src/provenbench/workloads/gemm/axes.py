"""The shapes, precisions and implementations of `gemm`."""

import re

from provenbench.model.axes import Axis, one_of
from provenbench.model.errors import suggest
from provenbench.workloads import Declaration

# M, N, K. The names and sizes are those of the OA project's matrix benchmark.
SHAPES = {
    "square-512": (512, 512, 512),
    "square-1024": (1024, 1024, 1024),
    "square-2048": (2048, 2048, 2048),
    "tall-skinny": (4096, 128, 1024),
    "short-wide": (128, 4096, 1024),
    "gemv-decode": (1, 4096, 4096),
    "nlp-qkv": (1024, 32, 32),
    "nlp-ffn-up": (1024, 64, 32),
    "nlp-ffn-down": (1024, 32, 64),
    "alm-qkv": (4096, 384, 384),
    "alm-ffn-up": (4096, 1536, 384),
    "alm-ffn-down": (4096, 384, 1536),
}
# The numpy type of A and B. numpy has no BF16, so BF16's bits are stored as integers.
PRECISIONS = {
    "fp32": "float32",
    "fp64": "float64",
    "fp16": "float16",
    "bf16": "uint16",
    "tf32": "float32",
}
# Each implementation's back end, module and class. A module may import its back end's package.
IMPLEMENTATIONS = {
    "builtin": ("opencl", "builtin", "Product"),
    "builtin-fma": ("opencl", "builtin", "FmaProduct"),
    "clblast": ("opencl", "clblast", "Product"),
    "clblast-tuned": ("opencl", "clblast", "TunedProduct"),
    "numpy": ("numpy", "vendor", "CpuProduct"),
    "cublas": ("cuda", "vendor", "CublasProduct"),
    "vulkan": ("vulkan", "vulkan", "Product"),
}


def dimensions(shape: str) -> tuple[int, int, int]:
    """Return M, N and K of a named shape, or of `MxNxK`."""
    if shape.lower() in SHAPES:
        return SHAPES[shape.lower()]
    if re.fullmatch(r"\d{1,9}(\s*[xX×]\s*\d{1,9}){2}", shape):
        m, n, k = map(int, re.findall(r"\d+", shape))
        if m and n and k:
            return m, n, k
    raise ValueError(
        f"no such shape `{shape}`; {suggest(shape, SHAPES)} "
        "Sizes from 1 are also taken as MxNxK, such as 300x200x100"
    )


def _shape(text: str) -> str:
    sizes = dimensions(text)
    return text.lower() if text.lower() in SHAPES else "x".join(map(str, sizes))


AXES = {
    "shape": Axis(_shape, "square-512"),
    "precision": Axis(one_of(*PRECISIONS), "fp32"),
    "implementation": Axis(one_of(*IMPLEMENTATIONS), "builtin"),
    "timing": Axis(one_of("launch", "operation")),
}
DECLARATION = Declaration(
    AXES,
    shared=("arrays.py", "libraries", "matrix_units"),
    library_implementations=("clblast", "numpy", "clblast-tuned"),
)
