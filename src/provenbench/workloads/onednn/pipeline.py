"""Primitives that run in turn, with their operands in the layouts that they chose."""

from collections.abc import Mapping, Sequence
from ctypes import c_void_p
from typing import Any

from numpy.typing import NDArray

from provenbench.workloads.onednn.dnnl import Library

Step = tuple[c_void_p, Sequence[str]]
"""A primitive's description, and the names of its operands."""


class Pipeline:
    """Primitives bound to their memories. `quantising` is the attribute that converts weights."""

    def __init__(
        self, library: Library, steps: Sequence[Step], quantising: c_void_p | None
    ) -> None:
        self._library, self._quantising = library, quantising
        # A backward pass wants the weights in a second layout, and shares all else.
        self._copies: dict[str, list[tuple[c_void_p, c_void_p]]] = {}
        self._reorders: dict[tuple[str, bool], list[tuple[Any, ...]]] = {}
        self._bound = [
            library.bound(description, {name: self._memory(description, name) for name in names})
            for description, names in steps
        ]
        self.implementation = "+".join(library.implementation(step[0]) for step in steps)

    def run(self) -> None:
        self._library.execute(*self._bound)

    def convert(self, arrays: Mapping[str, NDArray[Any]], *, inward: bool) -> None:
        """Reorder arrays into or out of the primitives' layouts. Their addresses must stay."""
        for name, array in arrays.items():
            if (name, inward) not in self._reorders:
                reorders = [
                    self._reorder(name, array, c, inward) for c in self._copies.get(name, [])
                ]
                self._reorders[name, inward] = reorders
            self._library.execute(*self._reorders[name, inward])

    def _memory(self, description: c_void_p, name: str) -> c_void_p:
        layout = self._library.layout_of(description, name)
        copies = self._copies.setdefault(name, [])
        for other, memory in copies:
            if self._library.same_layout(layout, other):
                return memory
        copies.append((layout, self._library.memory(layout)))
        return copies[-1][1]

    def _reorder(
        self, name: str, array: NDArray[Any], own: tuple[c_void_p, c_void_p], inward: bool
    ) -> tuple[Any, ...]:
        library = self._library
        plain = (layout := library.plain(array)), library.memory(layout, array)
        source, result = (plain, own) if inward else (own, plain)
        attribute = self._quantising if name.startswith("weights") else None
        layouts = source[0], library.engine, result[0], library.engine
        description = library.create("reorder_primitive_desc_create", *layouts, attribute)
        return library.bound(description, {"src": source[1], "dst": result[1]})
