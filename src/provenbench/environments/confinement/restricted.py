"""Confines a worker with Landlock and libseccomp, where user namespaces are forbidden.

Most containers forbid them, and so does Ubuntu 24.04 for ordinary users. Landlock does not cover a
file's mode or times, nor most sockets, so seccomp blocks those calls altogether. A candidate needs
none of them. A study's builds and servers do, so only judging is confined this way.

Run as a module, this stays outside the confinement as the worker's parent, like `first_process`.
"""

import ctypes
import errno
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from provenbench.environments.confinement.first_process import Plan, become_worker
from provenbench.worker import landlock
from provenbench.worker.supervision import children

WORDS = (sys.executable, "-P", "-m", f"{__package__}.restricted")

_LIBSECCOMP = "libseccomp.so.2"
# From seccomp.h.
_ALLOW, _FAIL_WITH, _NOT_EQUAL, _MASKED_EQUAL = 0x7FFF0000, 0x00050000, 1, 7
_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR = 0x40086602, 0x401C5820
_SOCKET_TYPE_MASK, _INT_MASK = 0xF, 0xFFFFFFFF
# These succeed and do nothing. Linkers and Python's `shutil` would stop if they failed.
_IGNORED = (
    *("chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat"),
    *("utime", "utimes", "utimensat", "futimesat"),
)
_UNSUPPORTED = (
    *(f"{prefix}{verb}xattr" for prefix in ("", "l", "f") for verb in ("set", "remove")),
    *("getxattr", "lgetxattr"),
)
_FORBIDDEN = (
    *("connect", "io_uring_setup", "inotify_add_watch", "fanotify_mark"),
    *("add_key", "keyctl", "request_key", "mq_open", "mq_unlink"),
    *("shmat", "shmctl", "semop", "semtimedop", "semctl", "msgsnd", "msgrcv", "msgctl"),
)
_NEWER_CALLS = range(452, 512)
"""Recent system calls, some of which change a file's mode. Programs fall back to older ones."""
_KERNEL_SETTINGS = ("/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger")


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


def obstacle() -> str | None:
    """Say why a worker cannot be confined in this way, if it cannot."""
    if landlock.version() < landlock.SCOPE_SINCE:
        return "doing without them takes the Landlock of Linux 6.12"
    if any(os.access(path, os.W_OK) for path in _KERNEL_SETTINGS):
        return "without them, root could change the kernel's settings"
    try:
        ctypes.CDLL(_LIBSECCOMP)
    except OSError:
        return "doing without them takes libseccomp"
    return None


def main() -> NoReturn:
    plan: Plan = json.loads(sys.stdin.buffer.readline())
    children.adopt_orphans()
    if not (worker := os.fork()):
        _restrict_files(plan)
        _filter_calls()
        become_worker(plan)

    def end_with_input() -> None:
        os.read(0, 1)
        os.kill(worker, signal.SIGKILL)

    threading.Thread(target=end_with_input, daemon=True).start()
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    children.end_all()
    os._exit(0)


def _restrict_files(plan: Plan) -> None:
    readable = [Path(name) for name in plan["readable"]]
    devices = [path for path in readable if path.is_relative_to("/dev")]
    # Python imports only from a folder that it can list.
    folders = {path.parent for path in readable}
    landlock.use_only(
        # CUDA names its threads in /proc.
        writable=[*map(Path, plan["writable"]), *devices, Path("/proc")],
        readable=readable,
        listable=[folder for folder in folders if not Path.home().is_relative_to(folder)],
    )


def _filter_calls() -> None:
    """Block the system calls that Landlock does not cover. Calls of another ABI are fatal."""
    library = ctypes.CDLL(_LIBSECCOMP)
    library.seccomp_init.restype = ctypes.c_void_p
    number_of = library.seccomp_syscall_resolve_name
    rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    for call, error, comparisons in _rules():
        number = call if isinstance(call, int) else number_of(call.encode())
        if number >= 0:  # an architecture may lack a call
            given = (_Comparison * len(comparisons))(*comparisons)
            action = _FAIL_WITH | error
            _check(library.seccomp_rule_add_array(rules, action, number, len(given), given))
    _check(library.seccomp_load(rules))


def _rules() -> Iterator[tuple[str | int, int, list[_Comparison]]]:
    """Yield each blocked call, with the errno to return and the conditions on its arguments."""
    yield from ((call, 0, []) for call in _IGNORED)
    yield from ((call, errno.ENOTSUP, []) for call in _UNSUPPORTED)
    yield from ((call, errno.EACCES, []) for call in _FORBIDDEN)
    yield from ((call, errno.ENOSYS, []) for call in _NEWER_CALLS)
    # CUDA listens on a Unix socket. A datagram would reach another's socket with no `connect`.
    yield "socket", errno.EACCES, [_Comparison(0, _NOT_EQUAL, socket.AF_UNIX, 0)]
    for call in ("socket", "socketpair"):
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            yield call, errno.EACCES, [_Comparison(1, _MASKED_EQUAL, _SOCKET_TYPE_MASK, kind)]
    yield "prlimit64", errno.EPERM, [_Comparison(0, _NOT_EQUAL, 0, 0)]  # limits can kill others
    for request in (_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR):
        yield "ioctl", errno.EPERM, [_Comparison(1, _MASKED_EQUAL, _INT_MASK, request)]


def _check(status: int) -> None:
    if status < 0:
        raise OSError(-status, f"libseccomp: {os.strerror(-status)}")


if __name__ == "__main__":
    main()
