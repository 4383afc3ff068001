"""The first process in a worker's namespaces: it builds the file system, and starts the worker.

It runs as a script with only the standard library, and reads its `Plan` from standard input. When
that input is closed, as it also is when the caller is killed, this process ends. The kernel then
kills every other process in the namespaces.
"""

import ctypes
import fcntl
import json
import os
import platform
import socket
import struct
import sys
import threading
from pathlib import Path
from typing import NoReturn, TypedDict

_libc = ctypes.CDLL(None, use_errno=True)
# From the kernel's headers.
_MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_BIND, _MS_REC = 2, 4, 8, 0x1000, 0x4000
_MNT_DETACH, _AT_FDCWD, _AT_RECURSIVE = 2, -100, 0x8000
_MOUNT_SETATTR, _MOUNT_ATTR_RDONLY = 442, 1
_KEYCTL, _KEYCTL_JOIN_SESSION_KEYRING = {"x86_64": 250, "aarch64": 219}, 1
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_PR_SET_NO_NEW_PRIVS, _CAPABILITY_VERSION_3 = 38, 0x20080522
_MAX_LINKS = 40

_STAGING = Path("/tmp")
_OLD_ROOT, _NEW_ROOT = Path("/old"), Path("/new")
_PRIVATE_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_DEVICE_LINKS = {name: f"/proc/self/fd/{n}" for n, name in enumerate(("stdin", "stdout", "stderr"))}
_DEVICE_LINKS |= {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"}


class Plan(TypedDict):
    words: list[str]  # the worker's command line; if empty, the namespaces are only tested
    variables: dict[str, str]
    readable: list[str]
    writable: list[str]
    folders: list[str]  # created empty, apart from any listed path inside them
    cwd: str  # one of `folders`


def main() -> None:
    plan: Plan = json.loads(sys.stdin.buffer.readline())
    try:
        _build_file_system(plan)
        _start_loopback()
        if number := _KEYCTL.get(platform.machine()):  # the login's keyring holds credentials
            _libc.syscall(number, _KEYCTL_JOIN_SESSION_KEYRING, None)
    except OSError as error:
        sys.exit(str(error))
    if not plan["words"]:
        return
    if not (worker := os.fork()):
        become_worker(plan)
    threading.Thread(target=_end_with_input, daemon=True).start()
    while os.wait()[0] != worker:  # as PID 1, this process must reap orphans
        continue
    os._exit(0)


def _end_with_input() -> NoReturn:
    os.read(0, 1)
    os._exit(1)


def become_worker(plan: Plan) -> NoReturn:
    """Permanently drop the capabilities that could undo the confinement, and exec the worker."""
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
        os.chdir(plan["cwd"])
        os.execve(plan["words"][0], plan["words"], plan["variables"])
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def _build_file_system(plan: Plan) -> None:
    """Replace the root folder by one that has only the plan's paths."""
    links: dict[Path, str] = {}
    is_writable = {resolved(name, links): False for name in plan["readable"]}
    is_writable |= {resolved(name, links): True for name in plan["writable"]}
    folders = [resolved(name, links) for name in plan["folders"]]

    # The old root is moved aside, so that paths under the staging folder can still be reached.
    _mount("tmpfs", _STAGING)
    _mount("tmpfs", _within(_STAGING, _NEW_ROOT))
    _within(_STAGING, _OLD_ROOT).mkdir()
    _call("pivot_root", bytes(_STAGING), bytes(_within(_STAGING, _OLD_ROOT)))
    _add_kernel_folders()
    mounted: dict[Path, bool] = {}
    for path, writable in sorted(is_writable.items()):
        above = next((mounted[parent] for parent in path.parents if parent in mounted), None)
        if _within(_OLD_ROOT, path).exists() and (above is None or (writable and not above)):
            _bind(_within(_OLD_ROOT, path), _within(_NEW_ROOT, path), writable=writable)
            mounted[path] = writable
    for folder in folders:
        _within(_NEW_ROOT, folder).mkdir(parents=True, exist_ok=True)
    for path, destination in links.items():
        if not os.path.lexists(link := _within(_NEW_ROOT, path)):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(destination)
    _make_read_only(_NEW_ROOT, flags=0)
    os.chdir(_NEW_ROOT)
    _call("pivot_root", b".", b".")
    _call("umount2", b".", _MNT_DETACH)
    os.chdir("/")


def _add_kernel_folders() -> None:
    """Mount empty temporary folders, terminals, and a /proc that shows only these processes."""
    for name in _PRIVATE_FOLDERS:
        _mount("tmpfs", _within(_NEW_ROOT, Path(name)), "mode=1777")
    _mount("devpts", _NEW_ROOT / "dev/pts", "ptmxmode=666", _MS_NOSUID | _MS_NOEXEC)
    for name, destination in _DEVICE_LINKS.items():
        (_NEW_ROOT / "dev" / name).symlink_to(destination)
    _mount("proc", _NEW_ROOT / "proc", "", _MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    # Root needs no capability to change the kernel's settings. The processes' own folders stay
    # writable, since CUDA names its threads there.
    for path in (_NEW_ROOT / "proc").iterdir():
        if not path.name.isdigit() and not path.is_symlink():
            _bind(path, path, writable=False)


def resolved(name: str, links: dict[Path, str]) -> Path:
    """Return a path's real name, and add each link on the way there to `links`."""
    real, parts, followed = Path("/"), list(Path(name).parts), 0
    while parts:
        part = parts.pop(0)
        path = real.parent if part == ".." else real / part
        if path.is_symlink() and followed < _MAX_LINKS:
            links[path], followed = str(path.readlink()), followed + 1
            parts[:0] = Path(links[path]).parts
        else:
            real = path
    return real


def _within(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _mount(kind: str, path: Path, options: str = "", flags: int = _MS_NOSUID | _MS_NODEV) -> None:
    path.mkdir(parents=True, exist_ok=True)
    _call("mount", kind.encode(), bytes(path), kind.encode(), flags, options.encode())


def _bind(source: Path, target: Path, *, writable: bool) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    _call("mount", bytes(source), bytes(target), None, _MS_BIND | _MS_REC, None)
    if not writable:
        _make_read_only(target, flags=_AT_RECURSIVE)


def _make_read_only(path: Path, *, flags: int) -> None:
    attributes = struct.pack("QQQQ", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _AT_FDCWD, bytes(path), flags, attributes, len(attributes))


def _start_loopback() -> None:
    """Let the worker's processes talk to each other, as a server and its client do."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _call(function: str, *arguments: bytes | int | None) -> None:
    given = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    if getattr(_libc, function)(*given) < 0:
        number = ctypes.get_errno()
        paths = (os.fsdecode(v) for v in arguments if isinstance(v, bytes) and v.startswith(b"/"))
        raise OSError(number, f"{function}: {os.strerror(number)}", next(paths, None))


if __name__ == "__main__":
    main()
