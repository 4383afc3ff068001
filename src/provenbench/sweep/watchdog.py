"""Ends a sweep's jobs when Snakemake's own process ends, even by SIGKILL."""

import contextlib
import os
import signal
import threading
import time
from pathlib import Path

from provenbench.files.disk import locked, scratch_folder
from provenbench.files.machine_lock import slurm_node
from provenbench.sweep import stamps

_VARIABLE = "PROVENBENCH_SWEEP"
_BEAT_S, _SILENCE_S, _GRACE_S = 10, 180, 5


class Tether:
    """Jobs on this machine wait on a lock. Locks do not cross machines, so others watch a file."""

    def __init__(self) -> None:
        self._held = contextlib.ExitStack()
        folder = self._held.enter_context(scratch_folder())
        os.environ[_VARIABLE] = str(folder)
        self._alive = stamps.FOLDER / folder.name
        self._alive.touch()
        self._held.callback(self._alive.unlink, missing_ok=True)
        threading.Thread(target=self._beat, daemon=True).start()

    def release(self) -> None:
        self._held.close()

    def release_on_signals(self) -> None:
        """Snakemake by itself would wait for a job that may have hours to go."""

        def stop(*_: object) -> None:
            self.release()
            raise KeyboardInterrupt

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)

    def _beat(self) -> None:
        while True:
            time.sleep(_BEAT_S)
            with contextlib.suppress(OSError):
                os.utime(self._alive)


def follow_the_sweep() -> None:
    """In a job: its end, or the sweep's, comes as KeyboardInterrupt."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    if name := os.environ.get(_VARIABLE):
        threading.Thread(target=_wait_for_end, args=(Path(name),), daemon=True).start()


def _wait_for_end(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        if slurm_node():
            _wait_for_silence(stamps.FOLDER / folder.name)
        elif folder.exists():
            with locked(folder, shared=True):
                pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(_GRACE_S)
    os._exit(130)


def _wait_for_silence(alive: Path) -> None:
    """By this machine's clock alone, which may differ from the file server's."""
    beat, heard = 0, time.monotonic()
    while time.monotonic() - heard < _SILENCE_S:
        if (last := alive.stat().st_mtime_ns) != beat:
            beat, heard = last, time.monotonic()
        time.sleep(1)
