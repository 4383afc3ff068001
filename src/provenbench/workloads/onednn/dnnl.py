"""Binds the part of oneDNN 3's C interface that the harnesses need, and runs its primitives."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import byref, c_int, c_int64, c_void_p
from typing import Any

from numpy.typing import NDArray

from provenbench.model.workload import Skip

TYPES = {"bf16": 2, "float32": 3, "int8": 5, "uint8": 6}
TRAINING, INFERENCE, BACKWARD = 64, 96, 128
_ARGUMENTS = {"src": 1, "src_iter": 2, "src_iter_c": 3, "dst": 17, "dst_iter": 18, "dst_iter_c": 19}
_ARGUMENTS |= {"weights": 33, "weights_iter": 34, "bias": 41, "workspace": 64}
_ARGUMENTS |= {f"diff_{name}": 128 + number for name, number in _ARGUMENTS.items()}
_OUT_OF_MEMORY, _UNIMPLEMENTED = 1, 3
_CPU, _IN_ORDER, _ANY_LAYOUT, _IMPLEMENTATION, _ARGUMENT_LAYOUT = 1, 1, 1, 8, 255
_ALLOCATE = c_void_p(-1)

Step = tuple[c_void_p, list[str]]
"""A primitive descriptor, and the names of the primitive's operands."""
_Tensor = tuple[c_void_p, c_void_p]  # a layout, and a memory in that layout
_Bound = tuple[Any, ...]


class _Argument(ctypes.Structure):
    _fields_ = (("number", c_int), ("memory", c_void_p))


def dims(values: Sequence[int]) -> Any:
    return (c_int64 * 12)(*values)


class Library:
    """oneDNN with a CPU engine and a stream. It frees its memories and primitives when deleted."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._to_destroy: list[tuple[str, c_void_p]] = []
        library.dnnl_version.restype = ctypes.POINTER(c_int)
        library.dnnl_primitive_desc_query_md.restype = c_void_p
        self.version = ".".join(map(str, library.dnnl_version()[:3]))
        self.engine = self.create("engine_create", _CPU, ctypes.c_size_t(0))
        self.stream = self.create("stream_create", self.engine, _IN_ORDER)

    def call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._library, f"dnnl_{name}")(*arguments)
        if status == _UNIMPLEMENTED and name.endswith("_primitive_desc_create"):
            raise Skip("oneDNN has no implementation of this problem in this data type on this CPU")
        if status:
            error = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
            raise error(f"dnnl_{name} returned status {status}")

    def create(self, name: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        if name in ("memory_create", "primitive_create"):  # the other objects are small
            self._to_destroy.append((name.replace("create", "destroy"), handle))
        return handle

    def describe(self, primitive: str, *arguments: Any) -> c_void_p:
        return self.create(f"{primitive}_primitive_desc_create", self.engine, *arguments)

    def __del__(self) -> None:
        for destroy, handle in self._to_destroy:
            self.call(destroy, handle)

    def any_layout(self, shape: Sequence[int], kind: str) -> c_void_p:
        """Describe a tensor whose layout oneDNN may choose, as benchdnn does."""
        layout = len(shape), dims(shape), TYPES[kind], _ANY_LAYOUT
        return self.create("memory_desc_create_with_tag", *layout)

    def plain(self, array: NDArray[Any]) -> c_void_p:
        """Describe a tensor with a numpy array's layout."""
        strides = dims([stride // array.itemsize for stride in array.strides])
        layout = array.ndim, dims(array.shape), TYPES[array.dtype.name], strides
        return self.create("memory_desc_create_with_strides", *layout)

    def layout_of(self, descriptor: c_void_p, name: str) -> c_void_p:
        query = self._library.dnnl_primitive_desc_query_md
        return c_void_p(query(descriptor, _ARGUMENT_LAYOUT, _ARGUMENTS[name]))

    def same_layout(self, first: c_void_p, second: c_void_p) -> bool:
        return bool(self._library.dnnl_memory_desc_equal(first, second))

    def implementation(self, descriptor: c_void_p) -> str:
        name = ctypes.c_char_p()
        self.call("primitive_desc_query", descriptor, _IMPLEMENTATION, 0, byref(name))
        return (name.value or b"").decode()

    def memory(self, layout: c_void_p, array: NDArray[Any] | None = None) -> c_void_p:
        handle = _ALLOCATE if array is None else c_void_p(array.ctypes.data)
        return self.create("memory_create", layout, self.engine, handle)

    def bind(self, descriptor: c_void_p, memories: Mapping[str, c_void_p]) -> _Bound:
        """Create a primitive, and return it with its operands as an argument for `execute`."""
        pairs = [_Argument(_ARGUMENTS[name], memory) for name, memory in memories.items()]
        listed = (_Argument * len(pairs))(*pairs)
        return self.create("primitive_create", descriptor), self.stream, len(memories), listed

    def execute(self, *bound: _Bound) -> None:
        for arguments in bound:
            self.call("primitive_execute", *arguments)
        self.call("stream_wait", self.stream)


class Pipeline:
    """Primitives that run in turn, bound to memories in the layouts that they chose.

    `quantising` is the attribute with which weights are converted to 8 bits.
    """

    def __init__(self, library: Library, steps: list[Step], quantising: c_void_p | None) -> None:
        self._library, self._quantising = library, quantising
        # A backward pass needs the weights in a second layout, and shares the other operands.
        self._copies: dict[str, list[_Tensor]] = {}
        self._reorders: dict[tuple[str, bool], list[_Bound]] = {}
        self._bound = [
            library.bind(descriptor, {name: self._memory(descriptor, name) for name in names})
            for descriptor, names in steps
        ]
        self.implementation = "+".join(library.implementation(step[0]) for step in steps)

    def run(self) -> None:
        self._library.execute(*self._bound)

    def convert(self, arrays: Mapping[str, NDArray[Any]], *, inward: bool) -> None:
        """Reorder arrays into or out of the primitives' layouts. The arrays must never move."""
        for name, array in arrays.items():
            key, copies = (name, inward), self._copies.get(name, [])
            if key not in self._reorders:
                self._reorders[key] = [self._reorder(name, array, copy, inward) for copy in copies]
            self._library.execute(*self._reorders[key])

    def _memory(self, descriptor: c_void_p, name: str) -> c_void_p:
        layout = self._library.layout_of(descriptor, name)
        copies = self._copies.setdefault(name, [])
        for existing_layout, memory in copies:
            if self._library.same_layout(layout, existing_layout):
                return memory
        copies.append((layout, self._library.memory(layout)))
        return copies[-1][1]

    def _reorder(self, name: str, array: NDArray[Any], internal: _Tensor, inward: bool) -> _Bound:
        library = self._library
        plain = (layout := library.plain(array)), library.memory(layout, array)
        source, result = (plain, internal) if inward else (internal, plain)
        attribute = self._quantising if name.startswith("weights") else None
        layouts = source[0], library.engine, result[0], library.engine
        descriptor = library.create("reorder_primitive_desc_create", *layouts, attribute)
        return library.bind(descriptor, {"src": source[1], "dst": result[1]})
