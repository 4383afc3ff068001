"""Runs rattler's asynchronous calls in a child process that never shuts Python down.

rattler delivers each result from a thread of its own, which cannot be joined. If that thread is
still in Python when the interpreter shuts down, the process aborts or has a segmentation fault
(PyO3/pyo3-async-runtimes, issue 40). A forked child leaves by `os._exit`, which skips the shutdown.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from typing import TypeVar

from provenbench.model.errors import MachineFault, Problem

T = TypeVar("T")


def in_child_process(what: str, work: Callable[[], T]) -> T:
    """Return the result of `work`, or raise its Problem or OSError. `what` names it in messages."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent kills this process
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        try:
            sender.send(work())
        except (Problem, OSError) as error:
            sender.send(error)

    child = multiprocessing.get_context("fork").Process(target=run)
    with sender:
        child.start()
    try:
        outcome: T | Exception = receiver.recv()
    except EOFError:
        child.join()
        raise MachineFault(f"{what} stopped early (status {child.exitcode}); run again") from None
    finally:
        receiver.close()
        child.kill()
        child.join()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
