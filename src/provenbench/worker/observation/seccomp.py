"""A seccomp filter that stops a process for its tracer at the system calls that name a file.

All other calls run at full speed. The filter needs no privilege, and every descendant inherits it.
"""

import ctypes
import os
import struct
from dataclasses import dataclass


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
HERE = {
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


def name_of(audit_id: int, number: int) -> str | None:
    """Name a call at which the filter stopped. None means that the program has a filter too."""
    assert HERE
    if audit_id != HERE.audit_id:
        return FOREIGN
    return UNTRACED_CLONE if number == HERE.clone else HERE.calls.get(number)


def install() -> None:
    """Install the filter in this process, which must have a tracer: the calls fail without one."""
    assert HERE
    # A step is an operation, the steps to skip if its test holds and if it fails, and an operand.
    count = len(HERE.calls)
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_JUMP_IF_EQUAL, 0, count + 5, HERE.audit_id),
        (_LOAD, 0, 0, _NUMBER),
        *((_JUMP_IF_EQUAL, count + 3 - i, 0, number) for i, number in enumerate(HERE.calls)),
        (_JUMP_IF_EQUAL, 0, 2, HERE.clone),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_JUMP_IF_SET, 1, 0, _CLONE_UNTRACED),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _TRACE),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if libc.syscall(HERE.seccomp, _SET_MODE_FILTER, 0, program) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
