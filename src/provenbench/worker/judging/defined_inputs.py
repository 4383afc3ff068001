"""The inputs of a workload line: read from a file, or drawn as their harness draws them."""

import importlib.util
import math
import re
from pathlib import Path
from typing import Any

import torch

from provenbench.model.judging import TensorSpec, WorkloadLine
from provenbench.model.workload import Skip

_TYPES = (
    *("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
    *("int64", "int32", "int16", "int8", "uint8", "bool"),
)
# SOL-ExecBench chooses a distribution by an input's name and description.
_NORM = r"(norm|.*norm\d*)_"
_MATRIX = r"(weight|.*_(weights?|projs?|weight_matrix))\d*"
_MASKS = "x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask"
_OF_A_BINARY_MASK = re.compile(r"binary|\{0, 1\}|0 or 1|1\.0 for valid|0\.0 for masked")
_POSITIVE = r"(.*_)?(r?std|var|variance)\d*"
_DECAYS = {"A": (-1, -0.001), "A_log": (-5, -1), "A_cumsum": (-0.1, 0), "g": (-5, 0)}
_PROBABILITIES = "attn_weights", "attention_weights", "routing_weights"


def torch_type(spec: TensorSpec) -> Any:
    if spec["dtype"] not in _TYPES:
        fault = f"the gate has no type `{spec['dtype']}`, only {', '.join(_TYPES)}"
        raise Skip(f"the problem cannot be judged: {fault}")
    return getattr(torch, spec["dtype"])


def stored(name: str, line: WorkloadLine) -> Any:
    """Read an input from its file of safetensors."""
    source, spec = line["sources"][name], line["inputs"][name]
    if not importlib.util.find_spec("safetensors"):
        raise Skip(f"`{name}` needs the package `safetensors`, which is not installed here")
    import safetensors

    if not (file := Path(source["path"])).is_file():
        raise FileNotFoundError(f"`{name}` needs {file}")
    with safetensors.safe_open(file, "pt") as tensors:
        tensor = tensors.get_tensor(source["tensor_key"]).clone()
    got, want = (list(tensor.shape), tensor.dtype), (spec["shape"] or [], torch_type(spec))
    if got != want:
        raise ValueError(f"`{name}` is {got} in {file.name}, where the definition has {want}")
    return tensor.item() if spec["shape"] is None else tensor


def drawn(name: str, line: WorkloadLine) -> Any:
    """Draw a `random` input on the default device."""
    spec = line["inputs"][name]
    dtype, shape = torch_type(spec), spec["shape"] or []
    if dtype == torch.bool:
        values = torch.randint(0, 2, shape)
    elif not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        values = torch.randint(max(limits.min, -1024), min(limits.max + 1, 1024), shape)
    elif dtype.itemsize == 1:
        values = torch.randn(shape).clamp(-2, 2)
    else:
        values = torch.randn(shape, dtype=torch.promote_types(dtype, torch.float32))
        if line["op_type"] == "sampling" and name == "probs":
            values = values.softmax(-1)
        elif shape and not line["is_flashinfer"]:
            values = _by_name(name, spec["description"].lower(), values, dtype)
    return values.to(dtype).item() if spec["shape"] is None else values.to(dtype)


def _by_name(name: str, description: str, normal: Any, dtype: Any) -> Any:
    """Turn normal values into those that suit an input's role."""
    shape = normal.shape
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    is_causal = "attention mask" in description and "causal" in description
    # Their norms have weights of 1 and biases of 0, which a solution could leave out.
    if re.fullmatch(_NORM + "weight", name):
        return 0.5 + torch.rand_like(normal)
    if re.fullmatch(_NORM + "bias", name):
        return torch.rand_like(normal) - 0.5
    if is_square and (name in ("attention_mask", "causal_mask") or is_causal):
        return torch.full_like(normal, torch.finfo(dtype).min).triu(1)
    if name in _MASKS or (name.endswith("_mask") and _OF_A_BINARY_MASK.search(description)):
        return normal > 0
    if found := re.fullmatch(r"(cos|sin)(?:_cached)?|rope_(cos|sin)", name):
        return getattr(torch, found[1] or found[2])(normal.clamp(-math.pi, math.pi))
    if re.fullmatch(_POSITIVE, name):
        return normal.abs() + 0.1
    if name in _DECAYS:
        decays = normal.uniform_(*_DECAYS[name])
        return decays.cumsum(-1) if name == "A_cumsum" else decays
    if name in _PROBABILITIES or ("softmax" in description and "output" in description):
        return normal.softmax(-1)
    if len(shape) > 1 and re.fullmatch(_MATRIX, name):
        return normal / math.sqrt(shape[-1] or 1)
    return normal
