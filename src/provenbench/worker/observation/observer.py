"""Turns a process's system calls into the files that it ran, read, listed and wrote."""

import contextlib
import ctypes
import os
import re
import socket
import stat
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from provenbench.model.events import Access, Observed
from provenbench.worker.observation import tracing
from provenbench.worker.observation.tracing import Syscall

MAX_PATHS = 100_000
_SLOWING_CALLS = 20_000  # stopping this many takes about a second
_AT_FDCWD = -100
# The paths that each call names. Each entry is the kind of access, the index of the argument with
# the folder's descriptor, and the index of the argument with the path.
_PATHS: dict[str, tuple[tuple[Access, int | None, int], ...]] = {
    **dict.fromkeys(("stat", "lstat", "access"), (("examined", None, 0),)),
    **dict.fromkeys(("fstatat", "statx", "faccessat", "faccessat2"), (("examined", 0, 1),)),
    **dict.fromkeys(("creat", "truncate", "unlink"), (("written", None, 0),)),
    **dict.fromkeys(("chdir", "readlink"), (("followed", None, 0),)),
    "readlinkat": (("followed", 0, 1),),
    "execve": (("run", None, 0),),
    "execveat": (("run", 0, 1),),
    "unlinkat": (("written", 0, 1),),
    "rename": (("written", None, 0), ("written", None, 1)),
    "renameat": (("written", 0, 1), ("written", 2, 3)),
    "symlink": (("written", None, 1),),
    "symlinkat": (("written", 1, 2),),
    "link": (("read", None, 0), ("written", None, 1)),
    "linkat": (("read", 0, 1), ("written", 2, 3)),
}
_GAPS = {
    "io_uring_setup": "it uses io_uring, which can open files unseen",
    tracing.FOREIGN: "it runs a program of another architecture",
    **dict.fromkeys(("chroot", "pivot_root"), "it runs a program under another root folder"),
}
_LIBUV_EVENT_ENTRIES = 256  # the ring through which libuv can open files has 64
_STATUS_FILE = re.compile(r"/proc/[\w/-]+/status")  # this file reveals a process's tracer
# Name look-ups, logs, displays and a GPU driver's own daemons do none of a program's work.
_SYSTEM_SOCKET = re.compile(rb"nscd|/sss/|systemd|dbus|/bus$|/dev/log|X11|wayland|nvidia|munge")


class Followed(TypedDict):
    """All that an observer saw of one process, for an observer elsewhere to take over."""

    accesses: list[tuple[Access, str]]
    gaps: list[str]
    peak_memory_bytes: int
    has_interfered: bool
    is_suspected: bool
    has_slowed: bool


class Observer:
    """Collects the file accesses of one case's processes.

    A path inside one of the `temporary` folders is reported with its links resolved.
    """

    def __init__(self, temporary: Sequence[Path]) -> None:
        self.temporary = [*map(str, temporary)]
        self._temporary = tuple(f"{folder}/" for folder in temporary)
        self._accesses: dict[tuple[Access, str], None] = {}
        self._last_accesses: dict[tuple[Access, str], None] = {}
        self._gaps: dict[str, None] = {}
        self._calls = 0
        self.peak_memory_bytes = 0
        """The largest resident memory of any process, read when the process exited."""
        self.has_interfered = False
        """Whether a process tried to gain a privilege or to trace, which tracing prevents."""
        self.is_suspected = False
        """Whether a process could have noticed its tracer, which is nearly always harmless."""
        self._listening = self._has_prolonged_wait = False
        self._last_examined: dict[int, str] = {}
        self._opened_after_examining: set[int] = set()

    @property
    def accesses(self) -> list[tuple[Access, str]]:
        return [*(self._accesses | self._last_accesses)]

    @property
    def last_accesses(self) -> list[tuple[Access, str]]:
        """The accesses of the process that was followed last, and of its descendants."""
        return [*self._last_accesses]

    @property
    def is_complete(self) -> bool:
        return not self._gaps

    @property
    def has_slowed(self) -> bool:
        """Whether tracing slowed the program so much that it may have missed a deadline."""
        return self._calls > _SLOWING_CALLS or self._has_prolonged_wait

    def follow(self, channel: socket.socket) -> threading.Thread:
        """Trace the next process that calls `tracing.be_traced` on the channel's other end.

        The returned thread ends once that process and its descendants have ended.
        """
        self._accesses |= self._last_accesses
        self._last_accesses, self.peak_memory_bytes = {}, 0
        thread = threading.Thread(target=self._serve, args=(channel,), daemon=True)
        thread.start()
        return thread

    def followed(self) -> Followed:
        return {
            "accesses": self.accesses,
            "gaps": [*self._gaps],
            "peak_memory_bytes": self.peak_memory_bytes,
            "has_interfered": self.has_interfered,
            "is_suspected": self.is_suspected,
            "has_slowed": self.has_slowed,
        }

    def add_followed(self, processes: Sequence[Followed]) -> None:
        """Take over what other observers saw, as if those processes had been followed last."""
        self._accesses |= self._last_accesses
        self._last_accesses, self.peak_memory_bytes = {}, 0
        for seen in processes:
            self._last_accesses |= dict.fromkeys(seen["accesses"])
            self._gaps |= dict.fromkeys(seen["gaps"])
            self.peak_memory_bytes = max(self.peak_memory_bytes, seen["peak_memory_bytes"])
            self.has_interfered |= seen["has_interfered"]
            self.is_suspected |= seen["is_suspected"]
            self._has_prolonged_wait |= seen["has_slowed"]

    def note_program(self, name: str, search_path: str) -> None:
        """Add the search for a program that ran unobserved, and the file that was found."""
        for path in (f"{folder}/{name}" for folder in search_path.split(os.pathsep)):
            is_found = os.access(path, os.X_OK)
            self._add("run" if is_found else "examined", path)
            if is_found:
                return

    def note_gap(self, why: str) -> None:
        self._gaps[why] = None

    def event(self) -> Observed:
        return {"event": "observed", "accesses": self.accesses, "gaps": [*self._gaps]}

    def _serve(self, channel: socket.socket) -> None:
        try:
            for call in tracing.stopped_calls(channel):
                self._calls += 1
                try:
                    self._interpret(call)
                except PermissionError:
                    self.note_gap("this system does not let a process's memory be read")
                except (OSError, ValueError):  # the process has ended, or passed a bad argument
                    continue
        except tracing.Unobservable as why:
            self.note_gap(str(why))
        except ConnectionError:
            self.note_gap("the process did not start")

    def _interpret(self, call: Syscall) -> None:
        if call.name == "exit_group":
            self.peak_memory_bytes = max(self.peak_memory_bytes, peak_of(call.thread))
        elif call.name in ("ptrace", tracing.UNTRACED_CLONE):
            self.has_interfered = True
        elif call.name == tracing.IGNORED_SIGNAL:
            self.is_suspected = True
        elif call.name == tracing.RESTARTED_WAIT:
            self._has_prolonged_wait = True
        elif len(self._last_accesses) > MAX_PATHS:
            self.note_gap(f"it uses over {MAX_PATHS:,} files")
        elif call.name in _GAPS:
            if not _is_cmakes_event_queue(call):
                self.note_gap(_GAPS[call.name])
        elif call.name == "listen":
            self._listening = True
        elif call.name == "connect":
            if not self._listening and _is_server(call.memory(1, min(call.arguments[2], 128))):
                self.note_gap("it connects to a server, whose files cannot be seen")
        elif call.name == "getdents":
            self._list(call)
        elif call.name.startswith("open"):
            self._open(call)
        else:
            for access, folder, index in _PATHS[call.name]:
                if path := _path(call, folder, index):
                    self._last_examined[call.thread] = path
                    self._add(access, path)

    def _open(self, call: Syscall) -> None:
        folder, index = (None, 0) if call.name == "open" else (0, 1)
        flags = call.arguments[index + 1]
        if call.name == "openat2":
            flags = int.from_bytes(call.memory(2, 8), sys.byteorder)
        path = _path(call, folder, index)
        self._opened_after_examining.discard(call.thread)
        if self._last_examined.pop(call.thread, None) == path:
            self._opened_after_examining.add(call.thread)
        self.is_suspected |= bool(_STATUS_FILE.fullmatch(path))
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            return  # the path is only the folder of a file that has no name
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._add("written", path)
        elif flags & os.O_WRONLY:
            self._add("appended" if os.path.lexists(path) else "written", path)
        else:
            self._add("updated" if flags & os.O_RDWR else "read", path)

    def _list(self, call: Syscall) -> None:
        # Python's `import` lists each folder on its path, right after examining it.
        program = Path(f"/proc/{call.thread}/exe").readlink().name
        importing = call.thread in self._opened_after_examining and program.startswith("python")
        self._add("searched" if importing else "listed", _descriptor_path(call, 0))

    def _add(self, access: Access, path: str) -> None:
        if path.startswith(self._temporary):
            path = os.path.realpath(path)
        if (access, path) in self._last_accesses or not path.startswith("/"):
            return
        if access == "read" and not os.path.lexists(path):
            access = "examined"
        self._last_accesses[access, path] = None
        if access == "run":
            with contextlib.suppress(OSError):
                self._note_program(Path(path))

    def _note_program(self, path: Path) -> None:
        """Note a script's interpreter, which the kernel opens with no system call."""
        self.has_interfered |= _gains_privilege(path)
        if path.is_file():
            with path.open("rb") as file:
                if line := re.match(rb"#!\s*(/[^\s\0]+)", file.readline(256)):
                    self._add("run", os.fsdecode(line[1]))


def _is_cmakes_event_queue(call: Syscall) -> bool:
    """Tell whether a call sets up the io_uring through which libuv only batches `epoll_ctl`."""
    if call.name != "io_uring_setup" or call.arguments[0] != _LIBUV_EVENT_ENTRIES:
        return False
    return Path(f"/proc/{call.thread}/exe").readlink().name in ("cmake", "ctest")


def _gains_privilege(program: Path) -> bool:
    status = program.stat()
    return bool(
        (status.st_mode & stat.S_ISUID and status.st_uid != os.geteuid())
        or (status.st_mode & stat.S_ISGID and status.st_gid != os.getegid())
        or (os.geteuid() and "security.capability" in os.listxattr(program))
    )


def peak_of(process: int | str) -> int:
    """Return the peak resident memory of a running process, in bytes."""
    match = re.search(rb"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_bytes())
    return 1024 * int(match[1]) if match else 0


def _descriptor_path(call: Syscall, index: int | None) -> str:
    descriptor = _AT_FDCWD if index is None else ctypes.c_int(call.arguments[index]).value
    link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
    return str(Path(f"/proc/{call.thread}/{link}").readlink())


def _path(call: Syscall, folder: int | None, index: int) -> str:
    """Return the absolute path that a call names, or "" if it names only a descriptor."""
    path = os.fsdecode(call.memory(index, 4096).partition(b"\0")[0])
    if not path:
        return ""
    if path[0] != "/":
        path = f"{_descriptor_path(call, folder)}/{path}"
    # Links are kept, since a link may later be pointed elsewhere. Only `..` needs them resolved.
    head, up, rest = path.rpartition("/../")
    path = os.path.normpath(f"{os.path.realpath(head + up)}/{rest}" if up else path)
    return path.replace("//", "/")


def _is_server(address: bytes) -> bool:
    family = int.from_bytes(address[:2], sys.byteorder)
    if family == socket.AF_UNIX:
        path = address[2:].partition(b"\0")[0]
        return os.path.exists(path) and not _SYSTEM_SOCKET.search(path)  # noqa: PTH110
    port = int.from_bytes(address[2:4], "big")
    return family in (socket.AF_INET, socket.AF_INET6) and port not in (0, 53)
