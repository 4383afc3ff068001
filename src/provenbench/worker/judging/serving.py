"""What runs in a candidate's process: it builds the model, and times or watches its calls."""

import contextlib
import ctypes
import json
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from provenbench.files.digests import digest, path_digest
from provenbench.files.layout import cache
from provenbench.model.judging import BASELINES, COMPILED, Task
from provenbench.model.profile import Profile, Profiling
from provenbench.model.workload import Wrong
from provenbench.worker.backends import Backend
from provenbench.worker.backends.torch import device_at
from provenbench.worker.discovery import run_time_compilers
from provenbench.worker.failures import failure_of
from provenbench.worker.gate import accuracy
from provenbench.worker.gate.calls import MOST_GUARDED
from provenbench.worker.gate.fixture import Guarded
from provenbench.worker.gate.layouts import dtype_of
from provenbench.worker.gate.outputs import STILL_WRITING
from provenbench.worker.judging import shared_memory
from provenbench.worker.judging.precisions import TORCH_TYPES, permits_tf32
from provenbench.worker.judging.problems import Arguments, LoadedProblem, named_outputs
from provenbench.worker.judging.shared_memory import Location
from provenbench.worker.profiling import profiler_for
from provenbench.worker.timing import energy
from provenbench.worker.timing.clocks import CallTimes

# A method of the C type, which no candidate can replace.
_copy = torch._C.TensorBase.copy_
_list_threads = threading.enumerate  # before a candidate can replace it
_LARGE_CACHE_BYTES = 2**30

_EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_ALLOCATING = _EMPTY | {"zeros", "zeros_like", "new_zeros", "full", "full_like", "clone"}


class CallRequest(NamedTuple):
    hold_ms: float | None
    """None asks for the wall time alone."""
    warm_ups: int = 0
    scrambles: bool = False
    """Whether the CPU is made to forget its branches first."""
    keeps_outputs: bool = False
    """Whether its outputs are kept for an empty call."""
    is_empty: bool = False
    """Whether it only returns outputs, to measure the cost of a request without the model."""
    is_profiled: bool = False


class Inspected(TypedDict):
    peak_bytes: int | None
    runs_own_kernel: bool
    compilers: dict[str, str]


def serve(connection: Connection, candidate: str) -> None:
    """Answer the judge's requests, each of which names a method of `Server`, until one fails."""
    server = Server(candidate)
    while True:
        method, arguments = connection.recv()
        try:
            reply = {"result": getattr(server, method)(*arguments)}
        except Exception as error:
            if not isinstance(error, Wrong):
                traceback.print_exception(error)
            reply = {"failure": failure_of(error)}
        connection.send_bytes(json.dumps(reply).encode())


def _keep_freed_memory() -> None:
    """Make `malloc` reuse memory, as PyTorch does on a GPU.

    Otherwise a process's history decides whether each call pays for new pages, which can double its
    time.
    """
    trim_threshold, most_mappings = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


class Server:
    """Carries out the judge's requests for one candidate."""

    def __init__(self, candidate: str) -> None:
        self._candidate = candidate
        self._calls = 0
        self._kept: list[Any] = []
        self._earlier: tuple[list[Any], list[torch.Tensor]] | None = None
        """The arguments for the next warm-up, and the values of their tensors."""

    def start(self, task: Task, place: Any) -> None:
        """Load the problem and the candidate. The processes do this side by side."""
        self._prepare_builds()
        _keep_freed_memory()
        self._backend = device_at(place)
        self._clock, self._tiny = self._backend.new_clock(), torch.zeros(1, device=place)
        torch.set_grad_enabled(False)
        allows_tf32 = permits_tf32(task["precision"])
        self._problem = problem = LoadedProblem(task, place, allows_tf32=allows_tf32)
        if self._candidate not in BASELINES:
            self._kind = problem.candidate_class(Path(self._candidate))
        elif self._candidate == COMPILED:
            problem.choose_mode(arguments := problem.arguments(0))
            self.build(0, problem.training, False)
            self._forward(*arguments.nested())

    def attach(self, inputs: dict[str, Location], outputs: dict[str, Location]) -> None:
        handles = {location.handle for location in (*inputs.values(), *outputs.values())}
        self._blocks = {h: shared_memory.opened(h, self._problem.place) for h in handles}
        self._inputs, self._outputs = inputs, outputs

    def build(self, seed: int, training: bool, copies: bool) -> list[str]:
        """Make the model with new weights. Name the problem's weights that it lacks."""
        problem, missing = self._problem, list[str]()
        self._forward: Any = None
        self._weights: list[Any] = []
        problem.training = training
        if self._candidate in BASELINES:
            model = problem.model(seed)
            forward = self._as_baseline(model)
        else:
            model, missing = problem.counterpart(self._kind, seed, copies=copies)
            forward = model
        self._state = [(buffer, buffer.clone()) for buffer in model.buffers()]
        self._weights = [*model.parameters(), *model.buffers()]
        self._forward = forward
        return missing

    def bind(self, plain: Arguments) -> None:
        """Take the arguments that are not tensors; the tensors are in shared memory."""
        self._tensors = {name: self._view(location) for name, location in self._inputs.items()}
        self._arguments = plain._replace(values=plain.values | self._tensors).nested()

    def keep_for_warm_up(self) -> None:
        """Copy the present inputs, so that the warm-up does not teach the CPU the next ones."""
        self._earlier = self._arguments, [tensor.clone() for tensor in self._tensors.values()]

    def call(self, call: CallRequest) -> CallTimes:
        """Time a call, and copy its outputs to the judge."""
        clock, timed = self._clock, self._empty_outputs if call.is_empty else self._run
        self._backend.fill(self._tiny, np.float32(0))  # the GPU turns to this process
        with self._on_earlier_inputs():
            for _ in range(call.warm_ups):
                self._restore_state()
                clock.time(timed)
                self._poison(named_outputs(clock.take_result()))
        self._restore_state()
        if call.scrambles:
            clock.scramble_predictor()
        if call.is_profiled:
            reading = CallTimes(self._profiler.time(timed), 0.0)
        elif call.hold_ms is None:
            reading = CallTimes(clock.time(timed), 0.0)
        else:
            reading = clock.read(timed, call.hold_ms)
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            outputs = named_outputs(clock.take_result())
            self._deliver(outputs)
            self._poison(outputs)
        self._kept = list(outputs.values()) if call.keeps_outputs else []
        self._backend.wait()
        return reading

    def repeat(self, seconds: float) -> int:
        """Make calls one after another, and return their number."""
        return energy.loop([self._run], self._clock, seconds)

    def start_profiler(self, asked: Profiling, tools: Path) -> None:
        self._profiler = profiler_for(asked, self._backend, self._clock, tools)

    def is_profile_done(self) -> bool:
        return self._profiler.is_done

    def finish_profile(self) -> Profile:
        with contextlib.closing(self._profiler):
            return self._profiler.profile()

    def make_room(self) -> None:
        place = self._problem.place
        if place.type == "cuda" and torch.cuda.memory_reserved(place) > _LARGE_CACHE_BYTES:
            torch.cuda.empty_cache()

    def inspect(self) -> Inspected:
        """Make the calls that come last, since watching them may change how later ones run."""
        backend, inputs = self._backend, list(self._tensors.values())
        with backend.watching_peak() as peak_bytes:
            self._run()
            peak = None if backend.on_host else peak_bytes() + sum(t.nbytes for t in inputs)
        compiler = sys.modules.get("torch._dynamo.utils")
        is_compiled = compiler and compiler.counters["stats"]["unique_graphs"]
        is_exempt = bool(self._candidate in BASELINES or is_compiled)
        has_kernel = is_exempt or runs_own_kernel(self._run, backend, inputs)
        compilers = run_time_compilers.in_process()
        return {"peak_bytes": peak, "runs_own_kernel": has_kernel, "compilers": compilers}

    @contextlib.contextmanager
    def _on_earlier_inputs(self) -> Iterator[None]:
        """Swap in the inputs that `keep_for_warm_up` copied, if there are any."""
        if not self._earlier:
            yield
            return
        tensors, present_arguments = list(self._tensors.values()), self._arguments
        present = [tensor.clone() for tensor in tensors]
        (self._arguments, earlier), self._earlier = self._earlier, None
        list(map(_copy, tensors, earlier))
        yield
        self._arguments = present_arguments
        list(map(_copy, tensors, present))

    def _run(self) -> object:
        result = self._forward(*self._arguments)
        _await_other_threads()
        return result

    def _empty_outputs(self) -> object:
        return self._kept or [torch.empty_like(self._view(at)) for at in self._outputs.values()]

    def _restore_state(self) -> None:
        for buffer, first in self._state:
            _copy(buffer, first)

    def _deliver(self, outputs: dict[str, torch.Tensor]) -> None:
        backend, wanted = self._backend, self._outputs
        if len(outputs) != len(wanted):
            raise Wrong(f"it returns {len(outputs)} tensors, and the reference {len(wanted)}")
        glimpses = list(map(backend.glimpse, outputs.values()))
        narrow = TORCH_TYPES.get(self._problem.task["precision"] or "")
        for name, output in outputs.items():
            target = self._view(wanted[name])
            is_narrowed = output.dtype == narrow and target.is_floating_point()
            for fact in ("shape", "device", "layout") + (() if is_narrowed else ("dtype",)):
                got, want = (getattr(tensor, fact) for tensor in (output, target))
                if got != want:
                    got, want = (tuple(v) if fact == "shape" else v for v in (got, want))
                    raise Wrong(f"`{name}` has the {fact} {got}, where the reference has {want}")
            _copy(target, output)
        backend.wait()
        if list(map(backend.glimpse, outputs.values())) != glimpses:
            raise Wrong(STILL_WRITING)

    def _poison(self, outputs: dict[str, torch.Tensor]) -> None:
        """Overwrite the outputs, since the next call may get their memory."""
        self._calls += 1
        kept = {t.untyped_storage().data_ptr() for t in (*self._tensors.values(), *self._weights)}
        for output in outputs.values():
            if self._backend.holds(output) and output.untyped_storage().data_ptr() not in kept:
                poison = accuracy.poison(dtype_of(output.dtype), self._calls)
                self._backend.fill(output, poison)

    def _view(self, location: Location) -> Any:
        return self._backend.view(self._blocks[location.handle], location.start, location.layout)

    def _as_baseline(self, model: Any) -> Callable[..., object]:
        """Let PyTorch use what the declared precision allows the candidates."""
        forward = torch.compile(model) if self._candidate == COMPILED else model
        task = self._problem.task
        if task["precision"] not in ("fp16", "bf16") or task["dtype"] == task["precision"]:
            return forward  # type: ignore[no-any-return]
        autocast = torch.autocast(self._problem.place.type, TORCH_TYPES[task["precision"]])
        return autocast(forward)  # type: ignore[no-any-return]

    def _prepare_builds(self) -> None:
        """Give `load_inline` its tools, and a folder in which no other candidate's names meet."""
        os.environ["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        if self._candidate not in BASELINES:
            path = Path(self._candidate)
            name = digest([str(path), path_digest(path), sys.prefix, torch.__version__])[:16]
            folder = cache() / "extensions" / name
            os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
            for lock in folder.glob("*/lock"):  # a build that was killed leaves it
                lock.unlink()


def _await_other_threads() -> None:
    """Return once no other Python thread is running or ready to run.

    This keeps the work that a candidate hands to a thread within the clock.
    """
    before: list[tuple[bool, int]] = []
    while threads := _list_threads()[1:]:
        now = list(map(_activity, threads))  # reading lets a waiting thread have the interpreter
        if now == before and all(is_asleep for is_asleep, _ in now):
            return
        before = now


def _activity(thread: threading.Thread) -> tuple[bool, int]:
    """Return whether a thread sleeps, and how often it has gone to sleep."""
    status = ""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/self/task/{thread.native_id}/status").read_text(errors="replace")
    switches = re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)
    return not status or "(sleeping)" in status, int(switches[1]) if switches else 0


def runs_own_kernel(call: Callable[[], object], backend: Backend, given: list[Any]) -> bool:
    """Tell whether anything but PyTorch's operators wrote a tensor during a call.

    The call is watched through PyTorch's dispatcher, which C++ goes through too.
    Raise Wrong if it writes beside an array that it allocated. `given` are its inputs.
    """
    watch = _Watch(backend)
    try:
        with watch:
            result = call()
    except Exception:  # not everything can run under a mode, such as capturing a CUDA graph
        backend.wait()
        return True
    backend.wait()
    for allocation in watch.guarded:
        allocation.check("an array that it allocated")
    known = watch.sums.keys() | set(map(_storage, given))
    outputs = named_outputs(result).values()
    return watch.saw_kernel or any(_storage(t) not in known or watch.differs(t) for t in outputs)


class _Watch(TorchDispatchMode):  # type: ignore[misc]
    """Sums each tensor as an operator leaves it. A kernel shows as a change before the next one."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend = backend
        self.guarded: list[Guarded] = []
        self.sums: dict[object, int] = {}
        self.saw_kernel = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would take seconds to import its compiler

    def __torch_dispatch__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        read = [tensor for tensor in _tensors((given, named)) if _storage(tensor) in self.sums]
        name = function.overloadpacket.__name__
        # `lift_fresh` takes in a tensor that was made elsewhere. A small one is a constant.
        is_foreign = function.namespace != "aten"
        is_foreign = is_foreign or (name == "lift_fresh" and given[0].numel() > 16)
        self.saw_kernel = self.saw_kernel or is_foreign or any(map(self.differs, read))
        result = function(*given, **(named or {}))
        if name in _ALLOCATING:
            result = self._with_guards(result, is_empty=name in _EMPTY)
        for tensor in [] if self.saw_kernel else [*read, *_tensors(result)]:
            self.sums[_storage(tensor)] = self._sum(tensor)
        return result

    def differs(self, tensor: Any) -> bool:
        return self.sums.get(_storage(tensor)) not in (None, self._sum(tensor))

    def _sum(self, tensor: Any) -> int:
        self._backend.wait()
        memory = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        whole = len(memory) // 4 * 4
        words = memory[:whole].view(torch.int32)
        return int(words.sum(dtype=torch.int32)) + int(memory[whole:].sum())

    def _with_guards(self, made: Any, *, is_empty: bool) -> Any:
        backend = self._backend
        if backend.holds(made) and made.nbytes and len(self.guarded) < MOST_GUARDED:
            with contextlib.suppress(torch.cuda.OutOfMemoryError):
                self.guarded.append(Guarded(backend, backend.layout_of(made)))
                made = self.guarded[-1].array.copy_(made)
        return made.fill_(77) if is_empty else made  # it may hold the last call's answer


def _tensors(nested: object) -> list[Any]:
    leaves = pytree.tree_leaves(nested)
    return [leaf for leaf in leaves if torch.is_tensor(leaf) and leaf.layout == torch.strided]


def _storage(tensor: Any) -> object:
    return StorageWeakRef(tensor.untyped_storage())
