"""Confines a worker in namespaces that util-linux's `unshare` creates.

The worker gets users, mounts, processes, a network and shared memory of its own, as in a
container. Its file system has only the paths that it is given, under their usual names.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from provenbench.environments.confinement import software
from provenbench.environments.confinement.first_process import Plan

_UNSHARE = (
    *("--user", "--map-current-user", "--keep-caps"),
    *("--mount", "--net", "--ipc", "--pid", "--fork", "--kill-child"),
)
_FIRST_PROCESS = Path(__file__).with_name("first_process.py")
_DEVICES = ("null", "zero", "full", "random", "urandom")
_GPUS = ("nvidia*", "dri/renderD*", "kfd", "dxg", "accel")


@functools.cache
def obstacle() -> str | None:
    """Say why these namespaces cannot be had here, if they cannot. Only a trial shows that."""
    if not _program("unshare"):
        return "util-linux's `unshare` is not installed"
    with _start(subprocess.PIPE) as trial:
        _send(trial, plan_of([], {}, software.system(), []))
        assert trial.stderr
        said = " ".join(trial.stderr.read().decode(errors="replace").split())
        if not trial.wait():
            return None
    return f"this machine allows no user namespaces ({said or 'no reason was given'})"


def plan_of(
    words: Sequence[str],
    variables: Mapping[str, str],
    readable: Sequence[Path],
    writable: Sequence[Path],
    folders: Sequence[Path] = (),
) -> Plan:
    """Describe a worker. `folders` must exist for it, even if it may see nothing in them."""
    return Plan(
        words=list(words),
        variables=dict(variables),
        readable=[str(path.absolute()) for path in (*readable, *devices())],
        writable=[str(path.absolute()) for path in writable],
        folders=[*map(str, folders), str(Path.cwd())],
        cwd=str(Path.cwd()),
    )


def devices() -> list[Path]:
    """List the device files that a worker gets: the GPUs, and those that every program needs."""
    dev = Path("/dev")
    # CUDA makes this one on first use, through a program that needs privileges.
    is_lacking = (dev / "nvidiactl").exists() and not (dev / "nvidia-uvm").exists()
    if is_lacking and (program := _program("nvidia-modprobe")):
        subprocess.run([program, "-u", "-c=0"], capture_output=True)
    return [path for pattern in (*_DEVICES, *_GPUS) for path in dev.glob(pattern)]


def output(plan: Plan, errors: Path) -> Iterator[bytes]:
    """Run a worker and yield what it prints. All its processes are gone when this ends."""
    with errors.open("wb") as log, _start(log.fileno()) as process:
        _send(process, plan)
        yield from process.stdout or ()


def _start(errors: int) -> "subprocess.Popen[bytes]":
    """Start the first process, which ends all others once its standard input is closed.

    It starts before anything is confined, so it gets no variable that a bundle could have set.
    """
    python = [sys.executable, "-I", "-S", str(_FIRST_PROCESS)]
    return subprocess.Popen(
        [str(_program("unshare")), *_UNSHARE, *python],
        env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        start_new_session=True,
    )


def _send(process: "subprocess.Popen[bytes]", plan: Plan) -> None:
    assert process.stdin
    text = f"{json.dumps(plan)}\n".encode()
    try:
        while text:
            text = text[os.write(process.stdin.fileno(), text) :]
    except BrokenPipeError:  # it failed to start, and its error output says why
        return


def _program(name: str) -> str | None:
    return shutil.which(name, path=os.defpath) or shutil.which(name)
