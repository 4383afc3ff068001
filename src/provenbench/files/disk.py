"""Files that stay whole when a process is killed, and locks that die with their holder."""

import contextlib
import fcntl
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

SCRATCH = "provenbench-job-"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes `path`'s place once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def locked(
    folder: Path, *, shared: bool = False, waiting: str = "", wait: bool = True
) -> Iterator[None]:
    """Holds a lock on a folder. Any user who can read a folder can lock it; not so a file."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                raise
            if waiting:
                print(waiting, file=sys.stderr)
            fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)


def is_locked(folder: Path) -> bool:
    """Whether some process holds it alone."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """It is locked for as long as this process uses it, however the process ends."""
    with (
        tempfile.TemporaryDirectory(prefix=SCRATCH, ignore_cleanup_errors=True) as folder,
        locked(Path(folder)),
    ):
        yield Path(folder)


def remove_abandoned_scratch() -> None:
    """What killed jobs of this user left. A new folder is not locked yet, so it is spared."""
    for folder in Path(tempfile.gettempdir()).glob(f"{SCRATCH}*"):
        with contextlib.suppress(OSError):
            stat = folder.stat()
            if (
                stat.st_uid == os.getuid()
                and time.time() - stat.st_mtime > 60
                and not is_locked(folder)
            ):
                shutil.rmtree(folder)
