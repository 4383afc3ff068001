"""Keeps the work that a candidate hands to another Python thread within the clock."""

import contextlib
import re
import threading
from pathlib import Path

_list_threads = threading.enumerate  # before a candidate can replace it


def await_others() -> None:
    """Return once no other Python thread is running, or waiting for its turn to."""
    before: list[tuple[bool, int]] = []
    while others := _list_threads()[1:]:
        now = list(map(_activity, others))  # reading lets a waiting thread have the interpreter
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
