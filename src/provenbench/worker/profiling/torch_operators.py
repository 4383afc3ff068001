"""Traces PyTorch's operators on a CPU, with the Python functions that call them.

PyTorch's own profiler does that. py-spy would take milliseconds to unwind each of PyTorch's stacks,
and would see only the waiting of the thread that started a parallel operator.
"""

import collections
import json
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from provenbench.model.profile import Profile, RawFrame
from provenbench.worker.profiling import CallProfiler
from provenbench.worker.profiling.python_stacks import profiled_call, within_calls
from provenbench.worker.timing.clocks import Clock

_MOST_CALLS = 30
"""The trace holds the gate's functions too, and takes far longer to read than to record."""
_SILENT = "9"
_PYTHON_FUNCTION = re.compile(r"(.*)\(\d+\): (.*)")
_OBJECT = re.compile(r" of [\w.]+ object at 0x[0-9a-f]+")


class OperatorTracer(CallProfiler):
    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds, self._calls = clock, seconds, 0
        self._profiler: Any = None

    def time(self, call: Callable[[], object]) -> float:
        if not self._profiler:
            os.environ.setdefault("KINETO_LOG_LEVEL", _SILENT)
            self._profiler = torch.autograd.profiler.profile(use_kineto=True, with_stack=True)
            self._profiler.__enter__()
            self._deadline = time.perf_counter() + self._seconds
            return self._clock.time(call)  # the first traced call pays for the profiler's start
        wall_ms, self._calls = profiled_call(self._clock, call), self._calls + 1
        self.is_done = self._calls >= _MOST_CALLS or time.perf_counter() > self._deadline
        return wall_ms

    def profile(self) -> Profile:
        profiler = self._profiler
        self.close()
        with tempfile.TemporaryDirectory() as folder:
            profiler.export_chrome_trace(f"{folder}/trace.json")
            events = json.loads(Path(folder, "trace.json").read_text("utf-8", "replace"))
        spans = [e for e in events["traceEvents"] if e.get("cat") in ("cpu_op", "python_function")]
        thread = next(e["tid"] for e in spans if e["name"].endswith(profiled_call.__name__))
        own_us, entries = _own_times_us([event for event in spans if event["tid"] == thread])
        counts = collections.Counter[str]()
        for frames, count in within_calls(([*stack], n) for stack, n in entries.items()):
            counts[frames[-1][0] if frames else ""] += int(count)
        return {
            "stacks": within_calls(([*stack], max(0, us)) for stack, us in own_us.items()),
            "call_counts": {name: count / self._calls for name, count in counts.items()},
        }

    def close(self) -> None:
        if self._profiler:
            self._profiler.__exit__(None, None, None)
            self._profiler = None


def _own_times_us(
    spans: list[dict[str, Any]],
) -> tuple[dict[tuple[RawFrame, ...], float], collections.Counter[tuple[RawFrame, ...]]]:
    """Nest one thread's spans. Return each stack's time without its callees, and its count."""
    own_us = collections.defaultdict[tuple[RawFrame, ...], float](float)
    entries = collections.Counter[tuple[RawFrame, ...]]()
    open_spans: list[tuple[float, tuple[RawFrame, ...]]] = [(float("inf"), ())]
    for span in sorted(spans, key=lambda span: (span["ts"], -span["dur"])):
        while span["ts"] + span["dur"] / 2 >= open_spans[-1][0]:
            open_spans.pop()
        callers = open_spans[-1][1]
        stack = (*callers, _frame_of(span["name"]))
        own_us[callers] -= span["dur"]
        own_us[stack] += span["dur"]
        entries[stack] += 1
        open_spans.append((span["ts"] + span["dur"], stack))
    return own_us, entries


def _frame_of(name: str) -> RawFrame:
    if match := _PYTHON_FUNCTION.fullmatch(name):
        return match[2], match[1]
    return _OBJECT.sub("", name), ""
