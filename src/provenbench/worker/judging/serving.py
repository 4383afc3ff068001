"""What runs in a candidate's process: it builds the model, and times or watches its calls."""

import contextlib
import ctypes
import functools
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

from provenbench.files.digests import digest, path_digest
from provenbench.files.layout import cache
from provenbench.model.judging import BASELINES, COMPILED, Task
from provenbench.model.precisions import is_half_precision
from provenbench.model.profile import Profile, Profiling
from provenbench.model.workload import Wrong
from provenbench.worker.backends.torch import device_at
from provenbench.worker.discovery import run_time_compilers
from provenbench.worker.failures import failure_of
from provenbench.worker.gate import accuracy
from provenbench.worker.gate.fixture import Guarded
from provenbench.worker.gate.layouts import dtype_of
from provenbench.worker.gate.outputs import STILL_WRITING
from provenbench.worker.judging import shared_memory
from provenbench.worker.judging.answers import free_large_cache
from provenbench.worker.judging.calls import CallPlan, ModelCall
from provenbench.worker.judging.definitions import Filling
from provenbench.worker.judging.formats import Arguments
from provenbench.worker.judging.problems import LoadedProblem
from provenbench.worker.judging.shared_memory import Handle, Location
from provenbench.worker.judging.watching import runs_own_kernel
from provenbench.worker.profiling import profiler_for
from provenbench.worker.pytorch.modules import Tensors
from provenbench.worker.pytorch.precisions import TORCH_TYPES
from provenbench.worker.timing import energy
from provenbench.worker.timing.clocks import CallTimes

# A method of the C type, which no candidate can replace.
_copy = torch._C.TensorBase.copy_
_list_threads = threading.enumerate  # before a candidate can replace it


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
        self._kept: Tensors = {}
        self._blocks: dict[Handle, Any] = {}
        self._destinations: list[Guarded] = []
        """The outputs of a solution that fills them."""
        self._ready: Callable[[], object] | None = None
        """The next call, if it has been prepared."""
        self._earlier: tuple[Arguments, list[torch.Tensor]] | None = None
        """The arguments for the next warm-up, and the values of their tensors."""

    def start(self, task: Task, place: Any) -> None:
        """Load the problem and the candidate. The processes do this side by side."""
        self._prepare_builds()
        _keep_freed_memory()
        self._backend = device_at(place)
        self._clock, self._tiny = self._backend.new_clock(), torch.zeros(1, device=place)
        torch.set_grad_enabled(bool(task["timed_pass"]))
        allows_tf32 = is_half_precision(task["precision"])
        self._problem = problem = LoadedProblem(task, place, allows_tf32=allows_tf32)
        if self._candidate not in BASELINES:
            self._kind = problem.candidate_class(Path(self._candidate))
        elif self._candidate == COMPILED:
            problem.survey()
            self.build(0, problem.plan, False)
            self._call.prepared(problem.arguments(0))()

    def attach(self, inputs: dict[str, Location], outputs: dict[str, Location]) -> None:
        handles = {at.handle for at in (*inputs.values(), *outputs.values())} - self._blocks.keys()
        self._blocks |= {h: shared_memory.opened(h, self._problem.place) for h in handles}
        self._inputs, self._outputs = inputs, outputs

    def build(self, seed: int, plan: CallPlan, copies: bool) -> list[str]:
        """Make the model with new weights. Name the problem's weights that it lacks."""
        problem, missing = self._problem, list[str]()
        vars(self).pop("_call", None)  # two models may not fit
        problem.plan, self._weights, self._ready = plan, list[Any](), None
        if self._candidate in BASELINES:
            self._call: ModelCall = problem.call_of(problem.model(seed))
            self._call.forward = self._as_baseline(self._call.model)
        else:
            self._call, missing = problem.counterpart(self._kind, seed, copies=copies)
        if isinstance(model := self._call.model, Filling):
            self._check_destinations()
            self._destinations = []
            model.allocate(self._new_destination)
        self._weights = [*model.parameters(), *model.buffers()]
        return missing

    def bind(self, plain: Arguments) -> None:
        """Take the arguments that are not tensors; the tensors are in shared memory."""
        self._tensors = {name: self._view(location) for name, location in self._inputs.items()}
        self._arguments = plain._replace(values=plain.values | self._tensors)

    def keep_for_warm_up(self) -> None:
        """Copy the present inputs, so that the warm-up does not teach the CPU the next ones."""
        self._earlier = self._arguments, [tensor.clone() for tensor in self._tensors.values()]

    def run_forward(self) -> None:
        """Run the forward pass of the next backward pass."""
        self._call.run_forward(self._arguments)
        self._backend.wait()

    def prepare(self) -> None:
        """Prepare the next call, so that the request for that call holds no other work."""
        self._ready = self._prepared()
        self._backend.wait()

    def call(self, call: CallRequest) -> CallTimes:
        """Time a call, and copy its outputs to the judge."""
        clock = self._clock
        self._backend.fill(self._tiny, np.float32(0))  # the GPU turns to this process
        with self._on_earlier_inputs():
            for _ in range(call.warm_ups):
                clock.time(self._prepared())
                self._poison(self._call.outputs(clock.take_result()))
        timed = self._empty_outputs if call.is_empty else self._prepared()
        if call.scrambles:
            clock.scramble_predictor()
        if call.is_profiled:
            reading = CallTimes(self._profiler.time(timed), 0.0)
        elif call.hold_ms is None:
            reading = CallTimes(clock.time(timed), 0.0)
        else:
            reading = clock.read(timed, call.hold_ms)
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            result: Any = clock.take_result()
            outputs = result if call.is_empty else self._call.outputs(result)
            self._deliver(outputs)
            self._poison(outputs)
        self._kept = outputs if call.keeps_outputs else {}
        self._backend.wait()
        return reading

    def repeat(self, seconds: float) -> int:
        """Make calls one after another, and return their number."""
        return energy.loop([self._prepared()], self._clock, seconds)

    def start_profiler(self, asked: Profiling, tools: Path) -> None:
        self._profiler = profiler_for(asked, self._backend, self._clock, tools)

    def is_profile_done(self) -> bool:
        return self._profiler.is_done

    def finish_profile(self) -> Profile:
        with contextlib.closing(self._profiler):
            return self._profiler.profile()

    def make_room(self) -> None:
        free_large_cache(self._problem.place)

    def inspect(self) -> Inspected:
        """Make the calls that come last, since watching them may change how later ones run."""
        backend, inputs = self._backend, list(self._tensors.values())
        with backend.watching_peak() as peak_bytes:
            self._prepared()()
            peak = None if backend.on_host else peak_bytes() + sum(t.nbytes for t in inputs)
        compiler = sys.modules.get("torch._dynamo.utils")
        is_compiled = compiler and compiler.counters["stats"]["unique_graphs"]
        is_exempt = bool(self._candidate in BASELINES or is_compiled)
        has_kernel = is_exempt or runs_own_kernel(
            self._prepared(), self._call.outputs, backend, inputs
        )
        self._check_destinations()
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

    def _prepared(self) -> Callable[[], object]:
        ready, self._ready = self._ready, None
        return ready or functools.partial(_with_other_threads, self._call.prepared(self._arguments))

    def _empty_outputs(self) -> Tensors:
        return self._kept or {
            n: torch.empty_like(self._view(at)) for n, at in self._outputs.items()
        }

    def _new_destination(self, like: Any) -> Any:
        self._destinations.append(Guarded(self._backend, self._backend.layout_of(like)))
        return self._destinations[-1].array

    def _check_destinations(self) -> None:
        for destination in self._destinations:
            destination.check("an output")

    def _deliver(self, outputs: Tensors) -> None:
        backend, wanted = self._backend, self._outputs
        if outputs.keys() != wanted.keys():
            buffers = len(self._problem.plan.buffers)
            counts = len(outputs) - buffers, len(wanted) - buffers
            raise Wrong(f"it returns {counts[0]} tensors, and the reference {counts[1]}")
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

    def _poison(self, outputs: Tensors) -> None:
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


def _with_other_threads(call: Callable[[], object]) -> object:
    """Make a call, and return once no other Python thread is running or ready to run.

    This keeps the work that a candidate hands to a thread within the clock.
    """
    result, before = call(), list[tuple[bool, int]]()
    while threads := _list_threads()[1:]:
        now = list(map(_activity, threads))  # reading lets a waiting thread have the interpreter
        if now == before and all(is_asleep for is_asleep, _ in now):
            break
        before = now
    return result


def _activity(thread: threading.Thread) -> tuple[bool, int]:
    """Return whether a thread sleeps, and how often it has gone to sleep."""
    status = ""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/self/task/{thread.native_id}/status").read_text(errors="replace")
    switches = re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)
    return not status or "(sleeping)" in status, int(switches[1]) if switches else 0
