"""Stops a sweep's jobs when Snakemake exits, even by SIGKILL."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from provenbench.files.disk import locked, scratch_folder, slurm_node, write_whole
from provenbench.sweep import workfiles

_VARIABLE = "PROVENBENCH_SWEEP"
_BEAT_S, _SILENCE_S, _GRACE_S = 10, 180, 5


class Watchdog:
    """Shows the jobs that Snakemake is alive.

    Jobs on this machine wait on a file lock. Those on other machines watch a heartbeat file.
    """

    def __init__(self) -> None:
        self.is_signalled = False
        held = contextlib.ExitStack()
        self.release = held.close
        folder = held.enter_context(scratch_folder())
        os.environ[_VARIABLE] = str(folder)
        self._alive = workfiles.RUNNING / folder.name
        write_whole(self._alive, "")
        held.callback(self._alive.unlink, missing_ok=True)
        threading.Thread(target=self._beat, daemon=True).start()

    def release_on_signals(self) -> None:
        """Stop the jobs on SIGINT and SIGTERM. Snakemake would wait for them, maybe for hours."""

        def stop(*_: object) -> None:
            self.is_signalled = True
            self.release()
            raise KeyboardInterrupt

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)

    def _beat(self) -> None:
        while True:
            time.sleep(_BEAT_S)
            with contextlib.suppress(OSError):
                os.utime(self._alive)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C end a wait in Snakemake's event loop, whose own handler only cancels a task."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, before)
        yield


def stop_with_snakemake() -> None:
    """Raise KeyboardInterrupt in this job when it is signalled, or when Snakemake exits."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    _after_sweep(interrupt_job)


def interrupt_job() -> None:
    """Interrupt this process's main thread, and exit if it has not cleaned up in time."""
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    _exit_after(_GRACE_S)


def end_node_with_sweep() -> None:
    """End a cluster node's Snakemake if it outlives the sweep, once its job has had time to end.

    Snakemake 9.27 deadlocks on a SIGTERM that arrives while it handles a job's end. Cancelling a
    job causes both at once, and a Slurm without cgroups has then lost track of the process.
    """
    _after_sweep(lambda: _exit_after(2 * _GRACE_S))


def _exit_after(seconds: float) -> None:
    time.sleep(seconds)
    os._exit(130)


def _after_sweep(action: Callable[[], None]) -> None:
    """Start a thread that calls `action` when the sweep has ended."""

    def wait_and_act(folder: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            if slurm_node():
                _wait_for_silence(workfiles.RUNNING / folder.name)
            elif folder.exists():
                with locked(folder, shared=True):
                    pass
        action()

    if name := os.environ.get(_VARIABLE):
        threading.Thread(target=wait_and_act, args=(Path(name),), daemon=True).start()


def _wait_for_silence(alive: Path) -> None:
    """Return when the heartbeat stops. The file server's clock is not relied on."""
    beat, heard = 0, time.monotonic()
    while time.monotonic() - heard < _SILENCE_S:
        if (last := alive.stat().st_mtime_ns) != beat:
            beat, heard = last, time.monotonic()
        time.sleep(1)
