"""Pauses chosen system calls of a process and its descendants, and shows them to another process.

This is Linux's seccomp user notification (`man 2 seccomp_unotify`). It needs no privilege and no
tool, and works for static programs and in containers. Unlike ptrace, it leaves signals, debuggers
and sanitizers alone. Every call goes on unchanged.
"""

import ctypes
import fcntl
import os
import re
import select
import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class _Architecture:
    audit_id: int
    seccomp: int
    """The number of the system call that installs a filter."""
    calls: dict[int, str]


_NEWER = {425: "io_uring_setup", 437: "openat2", 439: "faccessat2"}
_X86_64 = {
    **{2: "open", 4: "stat", 6: "lstat", 21: "access", 42: "connect", 50: "listen", 59: "execve"},
    **{76: "truncate", 78: "getdents", 82: "rename", 85: "creat", 86: "link", 87: "unlink"},
    **{155: "pivot_root", 161: "chroot", 217: "getdents", 257: "openat", 262: "fstatat"},
    **{263: "unlinkat", 264: "renameat", 265: "linkat", 269: "faccessat", 316: "renameat"},
    **{322: "execveat", 332: "statx", 80: "chdir", 89: "readlink", 267: "readlinkat"},
    231: "exit_group",
}
_AARCH64 = {
    **{35: "unlinkat", 37: "linkat", 38: "renameat", 41: "pivot_root", 45: "truncate"},
    **{48: "faccessat", 51: "chroot", 56: "openat", 61: "getdents", 79: "fstatat", 201: "listen"},
    **{203: "connect", 221: "execve", 276: "renameat", 281: "execveat", 291: "statx"},
    **{49: "chdir", 78: "readlinkat", 94: "exit_group"},
}
_HERE = {
    "x86_64": _Architecture(0xC000003E, 317, _X86_64 | _NEWER),
    "aarch64": _Architecture(0xC00000B7, 277, _AARCH64 | _NEWER),
}.get(os.uname().machine)

FOREIGN = "foreign"
"""The name given to a call of another architecture, such as a 32-bit program's."""
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _NEW_LISTENER = 38, 1, 8
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY, _CONTINUE = 0x7FFF0000, 0x7FC00000, 1
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_NOTIFICATION, _RESPONSE = struct.Struct("QI4xiI8x6Q"), struct.Struct("QqiI")


class Unobservable(Exception):
    """This system cannot show a process's calls. The message says why."""


@dataclass(frozen=True)
class Call:
    """A paused system call."""

    thread: int
    name: str
    arguments: tuple[int, ...]

    def memory(self, index: int, size: int) -> bytes:
        """Read up to `size` bytes at the address in an argument."""
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, self.arguments[index] % 2**63)
        finally:
            os.close(descriptor)


def install(channel: socket.socket) -> None:
    """Start pausing this process's calls, and send the observer the means to receive them."""
    try:
        listener = _listener()
    except Unobservable as why:
        channel.send(str(why).encode())
    else:
        socket.send_fds(channel, [b"."], [listener])
        os.close(listener)


def _listener() -> int:
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if _HERE is None or kernel < (5, 8):
        raise Unobservable("observing needs Linux 5.8 on x86-64 or Arm")
    count = len(_HERE.calls)
    steps = [
        *((_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 0, count + 2, _HERE.audit_id), (_LOAD, 0, 0, 0)),
        *((_JUMP_IF_EQUAL, count - i, 0, number) for i, number in enumerate(_HERE.calls)),
        *((_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    listener: int = libc.syscall(_HERE.seccomp, _SET_MODE_FILTER, _NEW_LISTENER, program)
    if listener < 0:
        raise Unobservable(f"this system refuses seccomp ({os.strerror(ctypes.get_errno())})")
    return listener


def paused_calls(channel: socket.socket) -> Iterator[Call]:
    """Yield the calls of whoever calls `install`, until all of its descendants have ended.

    Each call goes on when the next is asked for.
    """
    said, listeners, _, _ = socket.recv_fds(channel, 200, 1, socket.MSG_CMSG_CLOEXEC)
    if not listeners or _HERE is None:
        raise Unobservable(said.decode() or "the process did not start")
    with os.fdopen(listeners[0], "rb", buffering=0) as listener:
        # Since Linux 6.6 this wakes each side on the other's CPU, which is several times faster.
        ctypes.CDLL(None).ioctl(listener.fileno(), ctypes.c_ulong(_SET_FLAGS), 1)
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            try:
                received = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
                call_id, thread, number, audit_id, *arguments = _NOTIFICATION.unpack(received)
                name = _HERE.calls[number] if audit_id == _HERE.audit_id else FOREIGN
                yield Call(thread, name, tuple(arguments))
                fcntl.ioctl(listener, _SEND, _RESPONSE.pack(call_id, 0, 0, _CONTINUE))
            except (FileNotFoundError, InterruptedError):  # a signal ended the call first
                continue
