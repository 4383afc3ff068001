"""Sees every operator that PyTorch runs, also in a backward pass and from C++."""

from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


class QuickDispatchMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would take seconds to import its compiler


def tensors_in(nested: object) -> list[Any]:
    """List the dense tensors within any lists, tuples and dicts."""
    leaves = pytree.tree_leaves(nested)
    return [leaf for leaf in leaves if torch.is_tensor(leaf) and leaf.layout == torch.strided]
