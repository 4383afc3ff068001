"""The `torch` back end: tensors on the target's NVIDIA card, or on the CPU where it names none."""

import importlib.util
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from numpy.typing import NDArray

from provenbench.model.job import PythonJob
from provenbench.model.workload import Skip, Unavailable
from provenbench.worker.backends import Backend, cuda
from provenbench.worker.discovery.tracking import Tracker
from provenbench.worker.timing.caches import host_cache_bytes


class Device(Backend):
    def __init__(self, job: PythonJob, tracker: Tracker) -> None:
        super().__init__(job, tracker)
        tracker.package("torch")
        if not importlib.util.find_spec("torch"):
            raise Skip("PyTorch is not installed in this environment")
        import torch

        target, self._torch = job["device"], torch
        self.on_host = target is None or target["type"] == "cpu"
        self.place = torch.device("cpu")
        self.cache_bytes = host_cache_bytes()
        if target is None or self.on_host:
            self.name_device(None, f"PyTorch {torch.__version__}")
            return
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        places = [
            f"{c.pci_domain_id:04x}:{c.pci_bus_id:02x}:{c.pci_device_id:02x}.0" for c in cards
        ]
        if target["pci"] not in places:
            if torch.version.cuda and not places:
                raise Unavailable("PyTorch could not start NVIDIA's CUDA driver")
            raise Skip("this build of PyTorch cannot use the target's GPU")
        self.place = torch.device("cuda", places.index(target["pci"]))
        self.cache_bytes = cuda.second_level_bytes(target["pci"])
        torch.cuda.set_device(self.place)

    def allocate(self, like: NDArray[Any], *, output: bool = False) -> Any:
        return self._torch.empty_like(self._torch.from_numpy(like), device=self.place)

    def write(self, array: Any, values: NDArray[Any]) -> None:
        array.copy_(self._torch.from_numpy(values))

    def fill(self, array: Any, value: Any) -> None:
        array.fill_(value.item())

    def copy(self, to: Any, array: Any) -> None:
        to.copy_(array)

    def read(self, array: Any, into: NDArray[Any]) -> None:
        into[...] = array.detach().cpu().numpy()

    def time(self, call: Callable[[], object]) -> float:
        wait = (lambda: None) if self.on_host else self._torch.cuda.synchronize
        wait()
        start = perf_counter_ns()
        call()
        wait()
        return (perf_counter_ns() - start) / 1e6

    def time_on_device(self, call: Callable[[], object], *, hold: bool) -> tuple[float, float]:
        """Time a long run between two events, as the `cuda` back end does."""
        first, last = (self._torch.cuda.Event(enable_timing=True) for _ in range(2))
        wall_ms = self.time(lambda: (first.record(), call(), last.record()))
        return wall_ms, first.elapsed_time(last)
