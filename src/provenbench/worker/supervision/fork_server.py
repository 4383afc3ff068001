"""Forks a new measuring process for each case of a round.

Cases share no floating-point mode, allocator state, thread pool or library, yet Python and numpy
start only once. Every child must find the same state, so this process loads no driver and no
workload, and does nothing between forks.
"""

import contextlib
import gc
import importlib
import importlib.util
import inspect
import json
import os
import socket
import sys
from pathlib import Path

from provenbench.model.events import emit
from provenbench.model.job import PythonJob
from provenbench.worker.discovery import software
from provenbench.worker.observation import tracing
from provenbench.worker.supervision import children
from provenbench.worker.supervision.process import measure_case
from provenbench.worker.timing import caches


def main(
    job_file: str, events: str, observer: str, orders: str, torch: str, warm_up: str, *indices: str
) -> None:
    """`events`, `observer` and `orders` are descriptors. The last two are empty if not needed.

    `torch` is the file of PyTorch, which takes seconds to import, if all these cases load it.
    `warm_up` is empty unless this is the first round.
    """
    for descriptor in filter(None, (events, observer, orders)):
        os.set_inheritable(int(descriptor), False)
    pipe = os.fdopen(int(events), "w")
    children.adopt_orphans()
    job: PythonJob = json.loads(Path(job_file).read_text())
    _preload(job, torch)
    for index in indices:
        if not (child := os.fork()):
            status = 1
            try:
                if observer:
                    with socket.socket(fileno=int(observer)) as channel:
                        tracing.be_traced(channel)
                    importlib.invalidate_caches()  # so that `import` is seen to search its folders
                turns = os.fdopen(int(orders)) if orders else None
                measure_case(job, int(index), pipe, turns, warm_up=bool(warm_up))
                status = 0
            except SystemExit as leaving:
                status = leaving.code if isinstance(leaving.code, int) else 1
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(status)  # a driver's or a workload's threads must not keep it alive
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        children.end_all()
        emit({"event": "exited", "status": status}, pipe)
    os._exit(0)


def _preload(job: PythonJob, torch: str) -> None:
    """Do what every case needs. What a case finds never depends on the others."""
    importlib.import_module("numpy.random")
    importlib.import_module("provenbench.worker.backends.host")
    software.packages()
    software.library_version("blas")
    caches.host_cache_bytes()
    inspect.getsource(_preload)  # compiles the tokenizer, which a reference's digest needs
    if job["device"] and job["device"]["platform"] != "Vulkan":
        with contextlib.suppress(ImportError):  # its drivers load when a platform is asked for
            importlib.import_module("provenbench.worker.backends.opencl")
    if torch and (found := importlib.util.find_spec("torch")) and found.origin == torch:
        importlib.import_module("torch")  # it starts no thread, and CUDA only when that is used
    gc.freeze()
