"""The `torch` back end: tensors on the target's GPU, or on the CPU where it names none."""

import contextlib
import ctypes
import functools
import importlib.util
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.job import PythonJob
from provenbench.model.workload import Skip, Unavailable
from provenbench.worker.backends import Backend, cuda, cuda_driver
from provenbench.worker.backends.host import glimpse_of
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.gate.layouts import Layout, dtype_of, format_name
from provenbench.worker.gate.memory import host_cache_bytes
from provenbench.worker.gate.references import AS_SET
from provenbench.worker.timing.clocks import Clock

_ALLOCATING = ("empty", "empty_like", "zeros", "zeros_like")
_host_dtype = functools.cache(dtype_of)


def opened(job: PythonJob, tracker: Tracker) -> "Device":
    tracker.package("torch")
    if not importlib.util.find_spec("torch"):
        raise Skip("PyTorch is not installed in this environment")
    import torch

    target = job["device"]
    if target is None or target["type"] == "cpu":
        device = device_at(torch.device("cpu"))
        tracker.name_device(*device.identity())
        return device
    places = [pci_address(torch, index) for index in range(torch.cuda.device_count())]
    if target["pci"] not in places:
        if torch.version.cuda and not places:
            raise Unavailable("PyTorch could not start NVIDIA's CUDA driver")
        raise Skip("this build of PyTorch cannot use the target's GPU")
    return device_at(torch.device("cuda", places.index(target["pci"])))


def pci_address(torch: Any, index: int) -> str:
    """Return the address of the card that PyTorch knows by this index."""
    card = torch.cuda.get_device_properties(index)
    if hasattr(card, "pci_bus_id"):  # from PyTorch 2.8
        return f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0"
    if torch.version.hip:
        fault = f"PyTorch {torch.__version__} for ROCm does not tell which card is which"
        raise Skip(f"{fault}; install PyTorch 2.8 or later")
    return cuda_driver.text_of("cuDeviceGetPCIBusId", index).lower()


def device_at(place: Any) -> "Device":
    """Return the back end for a `torch.device`, which becomes PyTorch's current one."""
    import torch

    if place.type == "cpu":
        return Device(place)
    if place.type != "cuda":
        raise Skip(f"there is no clock for PyTorch's `{place.type}` device")
    torch.cuda.set_device(place)
    return Device(place) if torch.version.hip else OnNvidia(place)


class Device(Backend):
    """Tensors on the CPU, or on a card that has only wall time here."""

    kind = "torch"
    keeps_gaps = has_narrow_floats = has_allocator = computes_references = True

    def __init__(self, place: Any) -> None:
        import torch

        Backend.__init__(self)
        self._torch, self.place, self.on_host = torch, place, place.type == "cpu"
        self.cache_bytes = host_cache_bytes() if self.on_host else None

    def identity(self) -> tuple[str | None, str]:
        name = None if self.on_host else self._torch.cuda.get_device_name(self.place)
        return name, f"PyTorch {self._torch.__version__}"

    def new_clock(self) -> Clock:
        return Clock() if self.on_host else Clock(self._torch._C._cuda_synchronize)

    def wait(self) -> None:
        if not self.on_host:
            self._torch.cuda.synchronize()

    def used_bytes(self) -> int | None:
        return None if self.on_host else int(self._torch.cuda.memory_allocated(self.place))

    @contextlib.contextmanager
    def watching_peak(self) -> Iterator[Callable[[], int]]:
        if self.on_host:
            yield lambda: 0
        else:
            self._torch.cuda.reset_peak_memory_stats(self.place)
            yield lambda: int(self._torch.cuda.max_memory_allocated(self.place))

    def allocate(self, like: NDArray[Any]) -> Any:
        strides = [stride // like.itemsize for stride in like.strides]
        dtype = self._dtype(like.dtype)
        return self._torch.empty_strided(like.shape, strides, dtype=dtype, device=self.place)

    def view(self, block: Any, start: int, layout: Layout) -> Any:
        strides = [max(0, stride) // layout.dtype.itemsize for stride in layout.strides]
        array = block.new_empty(0, dtype=self._dtype(layout.dtype))
        first = start // array.element_size()
        return array.set_(block.untyped_storage(), first, layout.shape, strides)

    # Inference mode lets these change any tensor, whichever mode made it.

    def write(self, array: Any, values: NDArray[Any]) -> None:
        self.copy(array, self._torch.from_numpy(values))

    def fill(self, array: Any, value: Any) -> None:
        with self._torch.inference_mode():
            array.detach().fill_(value.item())

    def copy(self, to: Any, array: Any) -> None:
        with self._torch.inference_mode():
            to.detach().copy_(array)

    def read(self, array: Any, into: NDArray[Any]) -> None:
        host = self._torch.from_numpy(into)
        self.copy(host, array.detach().to(host.dtype))

    def write_bytes(self, array: Any, start: int, data: NDArray[np.uint8]) -> None:
        self.write(array[start : start + data.size], data)

    def read_bytes(self, array: Any, start: int, count: int) -> NDArray[np.uint8]:
        return np.asarray(array[start : start + count].cpu())

    def glimpse(self, array: Any) -> bytes:
        if not self.on_host or not array.is_contiguous() or not array.nbytes:
            return b""
        memory = (ctypes.c_uint8 * array.nbytes).from_address(array.data_ptr())
        return glimpse_of(np.frombuffer(memory, f"u{min(8, array.element_size())}"))

    def argument(self, array: Any, *, requires_grad: bool = False) -> Any:
        return array.detach().requires_grad_() if requires_grad else array

    def holds(self, value: Any) -> bool:
        """Refuse subclasses, which could put off their work until the gate reads them."""
        is_plain = type(value) in (self._torch.Tensor, self._torch.nn.Parameter)
        return is_plain and value.device == self.place and value.layout == self._torch.strided

    def layout_of(self, array: Any) -> Layout:
        dtype = _host_dtype(array.dtype)
        return Layout(tuple(array.shape), dtype, tuple(n * dtype.itemsize for n in array.stride()))

    def extent(self, array: Any) -> tuple[object, int, int]:
        storage = array.untyped_storage()
        return None, storage.data_ptr(), storage.data_ptr() + storage.nbytes()

    def position_of(self, array: Any) -> object:
        return array.data_ptr()

    def shares_storage(self, array: Any) -> bool:
        storage = array.untyped_storage()
        users: int = self._torch._C._storage_Use_Count(storage._cdata)
        return users > (2 if array._base is None else 3)  # the tensor, `storage`, and the base

    def dense(self, array: Any) -> Any:
        array = array.resolve_conj().resolve_neg()
        is_dense = array.is_contiguous() or self.layout_of(array).is_dense
        return array if is_dense else array.contiguous()

    def to_numpy(self, value: Any) -> NDArray[Any]:
        if not isinstance(value, self._torch.Tensor):
            return np.array(value)
        self.read(value, host := np.empty(value.shape, _host_dtype(value.dtype)))
        return host

    def takes(self, value: Any) -> bool:
        return isinstance(value, self._torch.Tensor) and value.layout == self._torch.strided

    @contextlib.contextmanager
    def allocating_through(self, allocate: Callable[[Layout], Any]) -> Iterator[None]:
        torch = self._torch
        plain = {name: getattr(torch, name) for name in _ALLOCATING}

        def guarding(name: str) -> Callable[..., Any]:
            def make(*arguments: Any, **options: Any) -> Any:
                made = plain[name](*arguments, **options)
                if torch.compiler.is_compiling() or not self.holds(made) or not made.nbytes:
                    return made
                if made.requires_grad or options.keys() & {"out", "pin_memory"}:
                    return made
                guarded = allocate(self.layout_of(made))
                return made if guarded is None else guarded.copy_(made)

            return make

        vars(torch).update({name: guarding(name) for name in plain})
        try:
            yield
        finally:
            vars(torch).update(plain)

    def widened(self, array: Any) -> Any:
        wide = array.dtype
        if wide.is_complex:
            wide = self._torch.complex128
        elif wide.is_floating_point:
            wide = self._torch.float64
        return array.detach().to(wide, copy=True).contiguous()

    @contextlib.contextmanager
    def computing_at(self, precision: str | None) -> Iterator[None]:
        from provenbench.worker.pytorch import precisions, tf32

        switches = contextlib.nullcontext() if precision in ("fp64", AS_SET) else tf32.turned_off()
        emulated = None if precision == AS_SET else precision
        with switches, precisions.Forgiving(), precisions.computing_at(emulated):
            yield

    def widening_fp32(self) -> contextlib.AbstractContextManager[object]:
        from provenbench.worker.pytorch.precisions import widening_casts

        return widening_casts([self._torch.float32])

    def guarding_domains(self) -> contextlib.AbstractContextManager[object]:
        from provenbench.worker.pytorch.domains import RefusingRisks

        return RefusingRisks()

    def call_on_cpu(
        self, reference: Callable[..., object], inputs: Mapping[str, Any], marked: Collection[str]
    ) -> object:
        torch = self._torch
        arrays = ((name, v) for name, v in inputs.items() if isinstance(v, np.ndarray))
        tensors = {name: torch.from_numpy(v).to(self._dtype(v.dtype)) for name, v in arrays}
        tensors |= {name: tensors[name].requires_grad_() for name in marked}
        with contextlib.nullcontext() if self.on_host else _everything_on_cpu(torch):
            return reference(**{**inputs, **tensors})

    def _dtype(self, dtype: np.dtype[Any]) -> Any:
        return getattr(self._torch, format_name(dtype))


class OnNvidia(cuda.OnCard, Device):
    does_arithmetic = may_default_to_tf32 = True

    def __init__(self, place: Any) -> None:
        Device.__init__(self, place)
        cuda.OnCard.__init__(self, place.index)
        self.stream = ctypes.c_void_p(self._torch.cuda.current_stream(place).cuda_stream)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def fill(self, array: Any, value: Any) -> None:
        (cuda.OnCard if array.is_contiguous() else Device).fill(self, array, value)


def _everything_on_cpu(torch: Any) -> Any:
    """Return a context in which a reference's own GPU tensors, such as weights, go to the CPU."""

    def moved(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.cpu()
        if type(value) in (list, tuple):
            return type(value)(map(moved, value))
        is_gpu = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
        return "cpu" if is_gpu else value

    class OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _: Any, given: Any = (), named: Any = None
        ) -> Any:
            function = torch.Tensor.cpu if function is torch.Tensor.cuda else function
            return function(*moved(given), **{n: moved(v) for n, v in (named or {}).items()})

    return OnCpu()
