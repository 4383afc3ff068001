"""Limits where this process and its descendants may write, with the kernel's Landlock.

Landlock also keeps them from tracing other processes, and from opening the descriptors and memory
of those under /proc. Environments have no binding for it, and it is only three system calls.
"""

import ctypes
import os
import struct
from collections.abc import Iterable
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
# From linux/landlock.h. The calls have these numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _RULE_PATH_BENEATH = 1, 1
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_SCOPE_SIGNAL = 1 << 1
REFER_SINCE = 2
"""Before this version, no file can be moved or linked into another folder."""
_TRUNCATE_SINCE, _SCOPE_SINCE = 3, 6
_PR_SET_NO_NEW_PRIVS = 38


def version() -> int:
    """Return the version of this kernel's Landlock, or 0 if it has none."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def write_only_in(folders: Iterable[Path]) -> None:
    """Forbid all other writing, for good. From Linux 6.12, also forbid signals to other processes.

    It binds the calling thread alone, so call this before any other is started.
    """
    known = version()
    rights = _WRITE_FILE | _REMOVE_AND_MAKE
    rights |= _REFER if known >= REFER_SINCE else 0
    rights |= _TRUNCATE if known >= _TRUNCATE_SINCE else 0
    handled = struct.pack("QQQ", rights, 0, _SCOPE_SIGNAL if known >= _SCOPE_SINCE else 0)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    for folder in folders:
        descriptor = os.open(folder, os.O_PATH)
        rule = struct.pack("=Qi", rights, descriptor)
        _checked(_libc.syscall(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0))
        os.close(descriptor)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
