"""The axes of `mlp`."""

from provenbench.model.axes import Axis, counting, one_of

IMPLEMENTATIONS = {
    "builtin": "opencl",
    "vulkan": "vulkan",
    "numpy": "numpy",
    "cublas": "cuda",
    "pytorch": "torch",
    "pytorch-graph": "torch",
}
"""Each one's back end."""
DATA = ("fashion-mnist",)
SHARES = ("libraries",)
AXES = {
    "precision": Axis(one_of("fp32", "tf32", "bf16", "fp16"), "fp32"),
    "implementation": Axis(one_of(*IMPLEMENTATIONS), "builtin"),
    "epochs": Axis(counting, 5),
}
