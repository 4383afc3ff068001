"""Attaches py-spy to the calling process.

For a command, this file is copied to a folder on PYTHONPATH as `sitecustomize.py`, and runs in the
command's Python. So it imports nothing of provenbench, and keeps to the syntax of old Pythons.
"""

from __future__ import annotations

import atexit
import ctypes
import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path

SETTINGS = "PROVENBENCH_PY_SPY"
"""The variable that gives a command's Python the rate, `native` or `python`, and py-spy's path."""
STACKS, MAPS, ERROR = "stacks.txt", "maps.txt", "error.txt"
_PR_SET_PTRACER, _ANY_PROCESS = 0x59616D61, -1


class PySpy:
    """A py-spy that samples this process, and leaves `STACKS` and `MAPS` in a folder."""

    def __init__(self, program: Path, folder: Path, rate_hz: int, *, with_native: bool) -> None:
        """Return once sampling has begun. Raise OSError if py-spy cannot attach."""
        words = [str(program), "record", "--pid", str(os.getpid()), "--rate", str(rate_hz)]
        words += ["--idle", "--nolineno", "--format", "raw"] + ["--native"] * with_native
        _allow_tracer(_ANY_PROCESS)  # under Yama, only an ancestor could attach otherwise
        self._owner, self._cpus = os.getpid(), os.sched_getaffinity(0)
        self._folder = folder
        self._process = subprocess.Popen(
            [*words, "--output", str(folder / STACKS)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={},
            start_new_session=True,  # the signals that pause a process's group must miss py-spy
        )
        _allow_tracer(self._process.pid)
        assert self._process.stdout
        first_line = self._process.stdout.readline()
        if b"Sampling process" not in first_line:
            said = (first_line + self._process.communicate()[0]).decode(errors="replace")
            raise OSError(" ".join(said.split()))
        self._await_handler()

    def keep_apart(self) -> None:
        """Give py-spy another CPU than this thread's, or it would sample mostly the sleeps."""
        *others, last = sorted(os.sched_getaffinity(0))
        if others:
            for thread in Path(f"/proc/{self._process.pid}/task").iterdir():
                if int(thread.name) != self._process.pid:  # the main thread only stores samples
                    os.sched_setaffinity(int(thread.name), [last])
            os.sched_setaffinity(0, others)

    def stop(self) -> None:
        if os.getpid() == self._owner and self._process.returncode is None:  # not in a fork
            self._process.send_signal(signal.SIGINT)
            self._process.communicate()
            _allow_tracer(0)
            (self._folder / MAPS).write_bytes(Path("/proc/self/maps").read_bytes())
            os.sched_setaffinity(0, self._cpus)

    def _await_handler(self) -> None:
        """Wait until py-spy catches SIGINT. An earlier signal would end it with nothing written."""
        status = Path(f"/proc/{self._process.pid}/status")
        while self._process.poll() is None:
            caught = status.read_text().partition("SigCgt:")[2].split()[:1]
            if not caught or int(caught[0], 16) >> (signal.SIGINT - 1) & 1:
                return


def _allow_tracer(process: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_long(process), 0, 0, 0)


def _profile_this_program() -> None:
    """Sample this Python until it exits, and then step aside for its real `sitecustomize`."""
    folder = Path(__file__).parent
    if SETTINGS in os.environ:  # the program's child processes do not inherit the variable
        rate_hz, frames, program = os.environ.pop(SETTINGS).split(" ", 2)
        try:
            spy = PySpy(Path(program), folder, int(rate_hz), with_native=frames == "native")
            atexit.register(spy.stop)
        except OSError as error:
            (folder / ERROR).write_text(str(error), "utf-8")
    sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
    this_module = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, this_module)


if __name__ == "sitecustomize":
    _profile_this_program()
