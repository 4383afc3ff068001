"""Runs a program while its system calls are observed."""

import functools
import socket
from collections.abc import Callable

from provenbench.worker.observation import seccomp
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision.children import Finished

INTERFERED = "it fails while it is observed, for want of a privilege or of time"


def run_observed(run: Callable[..., Finished], observer: Observer) -> Finished:
    """Call `run`, which takes `Popen`'s options. If observing may have failed it, call it again."""
    ours, theirs = socket.socketpair()
    observer.peak_memory_bytes = 0
    with ours:
        with theirs:
            following = observer.follow(ours)
            done = run(preexec_fn=functools.partial(seccomp.install, theirs))
        following.join()
    done.peak_memory_bytes = observer.peak_memory_bytes or done.peak_memory_bytes
    if done.error and observer.may_have_interfered:
        done = run()
        if not done.error:
            observer.note_gap(INTERFERED)
    return done
