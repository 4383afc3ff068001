"""Limits the files that this process and its descendants may use, with the kernel's Landlock.

Landlock also keeps them from tracing other processes, and from opening other processes' descriptors
and memory under /proc. Environments have no binding for Landlock, and it takes only three system
calls.
"""

import ctypes
import os
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
# From linux/landlock.h. The calls have these numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _RULE_PATH_BENEATH = 1, 1
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_EXECUTE, _READ_FILE, _READ_DIR = 1 << 0, 1 << 2, 1 << 3
_READING = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _READ_FILE | _WRITE_FILE | _TRUNCATE
_SCOPE_SIGNAL = 1 << 1
REFER_SINCE = 2
"""Before this version of Landlock, no file can be moved or linked into another folder."""
SCOPE_SINCE = 6
"""From this version of Landlock, signals to outside processes can be forbidden."""
_TRUNCATE_SINCE = 3
_PR_SET_NO_NEW_PRIVS = 38


def version() -> int:
    """Return the version of this kernel's Landlock, or 0 if it has none."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def write_only_in(folders: Iterable[Path]) -> None:
    """Permanently forbid writing outside `folders`, and from Linux 6.12 signalling other processes.

    Landlock binds only the calling thread, so call this before any other thread starts.
    """
    _restrict(_write_rights(), dict.fromkeys(folders, _write_rights()))


def use_only(writable: Iterable[Path], readable: Iterable[Path], listable: Iterable[Path]) -> None:
    """Do as `write_only_in`, and also forbid reading other files and listing other folders."""
    everything = _READING | _write_rights()
    allowed = dict.fromkeys(listable, _READ_DIR) | dict.fromkeys(readable, _READING)
    _restrict(everything, allowed | dict.fromkeys(writable, everything))


def _write_rights() -> int:
    rights = _WRITE_FILE | _REMOVE_AND_MAKE
    rights |= _REFER if version() >= REFER_SINCE else 0
    return rights | (_TRUNCATE if version() >= _TRUNCATE_SINCE else 0)


def _restrict(handled_rights: int, allowed: Mapping[Path, int]) -> None:
    scope = _SCOPE_SIGNAL if version() >= SCOPE_SINCE else 0
    handled = struct.pack("QQQ", handled_rights, 0, scope)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    for path, rights in allowed.items():
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights if path.is_dir() else rights & _FILE_RIGHTS, descriptor)
        _checked(_libc.syscall(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0))
        os.close(descriptor)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
