"""The axes of `mlp`."""

from provenbench.model.axes import Axis, counting, one_of
from provenbench.workloads import Declaration

BACKENDS = {
    "builtin": "opencl",
    "vulkan": "vulkan",
    "numpy": "numpy",
    "cublas": "cuda",
    "pytorch": "torch",
    "pytorch-graph": "torch",
}
"""Each implementation's back end."""
AXES = {
    "precision": Axis(one_of("fp32", "tf32", "bf16", "fp16"), "fp32"),
    "implementation": Axis(one_of(*BACKENDS), "builtin"),
    "epochs": Axis(counting, 5),
}
_SHARED = "arrays.py", "libraries/call.py", "libraries/cublas.py"
DECLARATION = Declaration(AXES, datasets=("fashion-mnist",), shared=_SHARED)
