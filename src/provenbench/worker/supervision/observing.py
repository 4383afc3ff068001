"""Runs a program while its system calls are observed, so that observing changes no outcome."""

import functools
import multiprocessing
import socket
from collections.abc import Callable

from provenbench.model.errors import MachineFault
from provenbench.model.events import emit
from provenbench.model.measurement import Outcome
from provenbench.worker.observation import tracing
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision import children
from provenbench.worker.supervision.children import Finished

INTERFERED = "it cannot run whole while it is observed, like a sanitizer or a set-user-id program"


def run_observed(run: Callable[..., Finished], observer: Observer) -> Finished:
    """Call `run`, which takes `Popen`'s options, and observe the program that it starts.

    A tracer cannot be the program's parent, so a forked process stands between the two.
    """
    ours, theirs = socket.socketpair()
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run_as_parent() -> None:
        children.adopt_orphans()
        sender.send(run(preexec_fn=functools.partial(tracing.be_traced, theirs)))

    parent = multiprocessing.get_context("fork").Process(target=run_as_parent)
    with theirs, sender:
        parent.start()
    with ours, receiver:
        following = observer.follow(ours)
        try:
            done: Finished = receiver.recv()
        except EOFError:
            raise MachineFault("the parent of an observed program was killed; run again") from None
        parent.join()
        following.join()
    done.peak_memory_bytes = observer.peak_memory_bytes or done.peak_memory_bytes
    return done


def outcome_unobserved(
    observed: Outcome, observer: Observer, run_again: Callable[[Observer | None], Outcome]
) -> Outcome:
    """Return the outcome of an observed process, or a new one if observing made the process fail.

    Where that is only suspected, the process must pass unobserved and then fail observed again.
    Otherwise a program that fails now and then would have a failure excused.
    """
    is_suspected = observer.is_suspected and observed["status"] in ("crashed", "wrong")
    is_likely = observer.has_interfered or observer.has_slowed
    if observed["status"] == "ok" and observer.has_interfered:  # it may have left some work out
        emit({"event": "observed", "accesses": [], "gaps": [INTERFERED]})
    if observed["status"] in ("ok", "skipped") or not (is_likely or is_suspected):
        return observed
    unobserved = run_again(None)
    if unobserved["status"] != "ok":
        return unobserved
    if not is_likely and run_again(Observer([]))["status"] == "ok":
        return observed
    emit({"event": "observed", "accesses": [], "gaps": [INTERFERED]})
    return unobserved
