"""Traces a process and its descendants with ptrace, stopping at the calls that name a file.

A seccomp filter picks the calls to stop at, so all other calls run at full speed. The filter needs
no privilege, and every descendant inherits it.

A ptrace stop cannot be interrupted: a signal waits until the call goes on, and is then delivered as
it would have been. Seccomp's user notifications cannot promise that, since a signal makes the
waiting call fail with EINTR. `man 2 ptrace` describes each kind of stop.
"""

import contextlib
import ctypes
import errno
import os
import re
import signal
import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_PEEKUSER, _POKEUSER, _CONT = 3, 6, 7
_SEIZE, _LISTEN, _GET_SYSCALL_INFO = 0x4206, 0x4208, 0x420E
_FOLLOW_FORKS, _STOP_AT_FILTER, _KILL_ON_EXIT = 2 | 4 | 8, 0x80, 0x100000
_EVENT_SECCOMP, _EVENT_STOP = 7, 128
_ONLY_THIS_THREADS_TRACEES = 0x40000000 | 0x20000000  # __WALL | __WNOTHREAD
_SYSCALL_INFO = struct.Struct("4xI16xq6Q")  # the architecture, the call's number, its arguments
_RAX, _ORIG_RAX = 80, 120  # offsets in x86-64's `struct user`
_ERESTARTNOHAND = 514
_IGNORED_BY_DEFAULT = (signal.SIGCHLD, signal.SIGURG, signal.SIGWINCH)
_YES, _NO_ERROR = b"yes", b"\0"

IGNORED_SIGNAL = "ignored signal"
"""The name of the `Syscall` that stands for a signal which the program ignores."""
RESTARTED_WAIT = "restarted wait"
"""The name for an ignored signal that restarted a waiting call with its full time-out."""

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_libc.ptrace.restype = ctypes.c_long


class Unobservable(Exception):
    """This system cannot trace a process's calls. The message says why."""


@dataclass(frozen=True)
class Syscall:
    """A system call at which a thread has stopped."""

    thread: int
    name: str
    arguments: tuple[int, ...] = ()

    def memory(self, index: int, size: int) -> bytes:
        """Read up to `size` bytes at the address in an argument."""
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, self.arguments[index] % 2**63)
        finally:
            os.close(descriptor)


def be_traced(channel: socket.socket) -> None:
    """Let the caller of `stopped_calls` on the channel's other end trace this process.

    The tracer must be an ancestor, as Ubuntu's kernels demand. It must not be the parent, whose
    `wait` would receive the tracer's stops.
    """
    channel.send(str(os.getpid()).encode())
    if channel.recv(8) != _YES:
        return
    try:
        _install_filter()
    except OSError as error:
        channel.send(bytes([error.errno or errno.EINVAL]))
    else:
        channel.send(_NO_ERROR)


def stopped_calls(channel: socket.socket) -> Iterator[Syscall]:
    """Yield the calls of the process that calls `be_traced`, until all its descendants have ended.

    Each call resumes when the next call is asked for. A single thread must consume the iterator.
    """
    if not (process := channel.recv(20)):
        raise Unobservable("the process did not start")
    refusal = _attach(int(process))
    channel.send(b"no" if refusal else _YES)
    if refusal:
        raise Unobservable(refusal)
    yield from _calls()
    # This reads one byte only, since the channel may hold the next process's id by now.
    if (error := channel.recv(1)) not in (_NO_ERROR, b""):
        raise Unobservable(f"this system refuses seccomp ({os.strerror(error[0])})")


def _attach(process: int) -> str | None:
    """Start to trace a process. Return None, or the reason why it cannot be traced."""
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if _NATIVE is None or kernel < (5, 3):
        return "observing needs Linux 5.3 on x86-64 or Arm"
    if _libc.ptrace(_SEIZE, process, 0, _FOLLOW_FORKS | _STOP_AT_FILTER | _KILL_ON_EXIT):
        return f"this system refuses ptrace ({os.strerror(ctypes.get_errno())})"
    return None


def _calls() -> Iterator[Syscall]:
    """Resume each thread that stops. A request for a thread that was killed fails harmlessly."""
    info = ctypes.create_string_buffer(_SYSCALL_INFO.size)
    while True:
        try:
            thread, status = os.waitpid(-1, _ONLY_THIS_THREADS_TRACEES)
        except ChildProcessError:
            return
        if not os.WIFSTOPPED(status):
            continue
        event, stop_signal = status >> 16, os.WSTOPSIG(status)
        if event == _EVENT_STOP and stop_signal != signal.SIGTRAP:
            _libc.ptrace(_LISTEN, thread, 0, 0)  # job control stopped it, so it awaits SIGCONT
            continue
        if event == _EVENT_SECCOMP and _libc.ptrace(_GET_SYSCALL_INFO, thread, len(info), info) > 0:
            audit_id, number, *arguments = _SYSCALL_INFO.unpack(info)
            if name := _call_name(audit_id, number):
                yield Syscall(thread, name, tuple(arguments))
        elif not event and _is_ignored(thread, stop_signal):
            yield Syscall(thread, RESTARTED_WAIT if _restart_wait(thread) else IGNORED_SIGNAL)
        _libc.ptrace(_CONT, thread, 0, 0 if event else stop_signal)


def _is_ignored(thread: int, number: int) -> bool:
    with contextlib.suppress(OSError, ValueError):
        status = Path(f"/proc/{thread}/status").read_bytes()
        masks = re.findall(rb"^Sig(?:Ign|Cgt):\s*(\w+)", status, re.MULTILINE)
        ignored, caught = (bool(int(mask, 16) >> (number - 1) & 1) for mask in masks)
        return ignored or (number in _IGNORED_BY_DEFAULT and not caught)
    return False


def _restart_wait(thread: int) -> bool:
    """Hide a signal that the kernel would have dropped, had the thread not been traced.

    Most calls restart by themselves, but `epoll_wait`, `sigtimedwait` and a few more fail with
    EINTR. With ERESTARTNOHAND as their result, x86's kernel restarts those too. Tell whether
    the thread was in such a call.
    """
    if os.uname().machine != "x86_64" or _libc.ptrace(_PEEKUSER, thread, _ORIG_RAX, 0) < 0:
        return False
    if _libc.ptrace(_PEEKUSER, thread, _RAX, 0) != -errno.EINTR:
        return False
    _libc.ptrace(_POKEUSER, thread, _RAX, -_ERESTARTNOHAND % 2**64)
    return True


@dataclass(frozen=True)
class Architecture:
    audit_id: int
    seccomp: int
    """The number of the system call that installs a filter."""
    clone: int
    """The number of the system call that starts a thread or a process."""
    calls: dict[int, str]
    """The calls to stop at, by number."""


_NEWER = {425: "io_uring_setup", 437: "openat2", 439: "faccessat2"}
_X86_64 = {
    **{2: "open", 4: "stat", 6: "lstat", 21: "access", 42: "connect", 50: "listen", 59: "execve"},
    **{76: "truncate", 78: "getdents", 82: "rename", 85: "creat", 86: "link", 87: "unlink"},
    **{155: "pivot_root", 161: "chroot", 217: "getdents", 257: "openat", 262: "fstatat"},
    **{263: "unlinkat", 264: "renameat", 265: "linkat", 269: "faccessat", 316: "renameat"},
    **{322: "execveat", 332: "statx", 80: "chdir", 89: "readlink", 267: "readlinkat"},
    **{88: "symlink", 266: "symlinkat", 101: "ptrace", 231: "exit_group"},
}
_AARCH64 = {
    **{35: "unlinkat", 37: "linkat", 38: "renameat", 41: "pivot_root", 45: "truncate"},
    **{48: "faccessat", 51: "chroot", 56: "openat", 61: "getdents", 79: "fstatat", 201: "listen"},
    **{203: "connect", 221: "execve", 276: "renameat", 281: "execveat", 291: "statx"},
    **{49: "chdir", 78: "readlinkat", 36: "symlinkat", 117: "ptrace", 94: "exit_group"},
}
_NATIVE = {
    "x86_64": Architecture(0xC000003E, 317, 56, _X86_64 | _NEWER),
    "aarch64": Architecture(0xC00000B7, 277, 220, _AARCH64 | _NEWER),
}.get(os.uname().machine)

FOREIGN = "foreign"
"""The name given to a call of another architecture, such as a 32-bit program's."""
UNTRACED_CLONE = "untraced clone"
"""The name given to a `clone` whose child no tracer may follow. LeakSanitizer makes one."""
_CLONE_UNTRACED = 0x00800000
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in `struct seccomp_data`
_ALLOW, _TRACE = 0x7FFF0000, 0x7FF00000


def _call_name(audit_id: int, number: int) -> str | None:
    """Name a call at which a filter stopped. Return None if the program's own filter did."""
    assert _NATIVE
    if audit_id != _NATIVE.audit_id:
        return FOREIGN
    return UNTRACED_CLONE if number == _NATIVE.clone else _NATIVE.calls.get(number)


def _install_filter() -> None:
    """Install the seccomp filter. This process must have a tracer, or the filtered calls fail."""
    assert _NATIVE
    # Each BPF instruction is an operation, how many instructions to skip if its test holds and if
    # it fails, and an operand.
    count = len(_NATIVE.calls)
    instructions = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_JUMP_IF_EQUAL, 0, count + 5, _NATIVE.audit_id),
        (_LOAD, 0, 0, _NUMBER),
        *((_JUMP_IF_EQUAL, count + 3 - i, 0, number) for i, number in enumerate(_NATIVE.calls)),
        (_JUMP_IF_EQUAL, 0, 2, _NATIVE.clone),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_JUMP_IF_SET, 1, 0, _CLONE_UNTRACED),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _TRACE),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if _libc.syscall(_NATIVE.seccomp, _SET_MODE_FILTER, 0, program) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
