"""Follows a process and its descendants with ptrace, and shows the calls that the filter stops.

A ptrace stop cannot be interrupted: a signal waits until the call goes on, and is then delivered
as it would have been. Seccomp's user notifications cannot promise that, since a signal makes the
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

from provenbench.worker.observation import seccomp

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
"""The name of the `Call` that stands for a signal which the program ignores."""
RESTARTED_WAIT = "restarted wait"
"""The same, where the signal made a call that waits start again, with its whole time-out."""

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_libc.ptrace.restype = ctypes.c_long


class Unobservable(Exception):
    """This system cannot show a process's calls. The message says why."""


@dataclass(frozen=True)
class Call:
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
    """Let whoever calls `stopped_calls` on the channel's other end trace this process.

    The tracer must be an ancestor, as Ubuntu's kernels demand, but not the parent: a parent's
    `wait` would be given the tracer's stops.
    """
    channel.send(str(os.getpid()).encode())
    if channel.recv(8) != _YES:
        return
    try:
        seccomp.install()
    except OSError as error:
        channel.send(bytes([error.errno or errno.EINVAL]))
    else:
        channel.send(_NO_ERROR)


def stopped_calls(channel: socket.socket) -> Iterator[Call]:
    """Yield the calls of whoever calls `be_traced`, until all of its descendants have ended.

    Each call goes on when the next is asked for. One thread must take them all.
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
    """Start to trace a process, or say why that cannot be done."""
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if seccomp.HERE is None or kernel < (5, 3):
        return "observing needs Linux 5.3 on x86-64 or Arm"
    if _libc.ptrace(_SEIZE, process, 0, _FOLLOW_FORKS | _STOP_AT_FILTER | _KILL_ON_EXIT):
        return f"this system refuses ptrace ({os.strerror(ctypes.get_errno())})"
    return None


def _calls() -> Iterator[Call]:
    """Resume each thread that stops. Requests to a thread that was killed meanwhile just fail."""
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
            if name := seccomp.name_of(audit_id, number):
                yield Call(thread, name, tuple(arguments))
        elif not event and _is_ignored(thread, stop_signal):
            yield Call(thread, RESTARTED_WAIT if _restart_wait(thread) else IGNORED_SIGNAL)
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
