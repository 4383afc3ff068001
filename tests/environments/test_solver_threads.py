"""rattler's threads must not be in Python while the interpreter shuts down."""

import hashlib
import io
import json
import os
import signal
import subprocess
import sys
import tarfile

import pytest

from provenbench.environments import lockfile
from provenbench.environments.install import in_child_process
from provenbench.model.errors import MachineFault

# What a busy machine does by chance: the thread that delivered a result is still inside
# `call_soon_threadsafe` when the interpreter shuts down.
LATE_THREADS = """
import asyncio, sys, threading, time
deliver = asyncio.BaseEventLoop.call_soon_threadsafe

def deliver_and_linger(*arguments, **options):
    deliver(*arguments, **options)
    while threading.get_ident() != threading.main_thread().ident:
        time.sleep(0.001)

class SlowShutdown:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

asyncio.BaseEventLoop.call_soon_threadsafe = deliver_and_linger
sys.slow_shutdown = SlowShutdown()
"""
LOCK = "from provenbench.cli import main; sys.argv[1:] = ['lock']; main()"
BUILD = """
from pathlib import Path
from provenbench.environments import folders, lockfile
from provenbench.environments.lockfile import find_definition
from provenbench.model.errors import Problem
environment = lockfile.pinned(find_definition("mine", Path.cwd()))
try:
    folders.packages_folder(environment, mounted=False).build()
except Problem as problem:
    sys.exit(str(problem))
"""


def publish(root, monkeypatch, listed="bin/python"):
    """Make a channel whose one package is cached already, and claims to hold `listed`."""
    index = {"name": "python", "version": "3.12.0", "build": "0", "build_number": 0}
    index |= {"subdir": lockfile.subdir(), "depends": []}
    files = {"info/index.json": json.dumps(index), "info/files": listed, "bin/python": ""}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    name, sha256 = "python-3.12.0-0.tar.bz2", hashlib.sha256(content.getvalue()).hexdigest()
    (root / "cache/packages" / sha256).mkdir(parents=True)
    (root / "cache/packages" / sha256 / name).write_bytes(content.getvalue())
    for subdir, packages in {
        "noarch": {},
        index["subdir"]: {name: index | {"sha256": sha256}},
    }.items():
        (root / subdir).mkdir()
        (root / subdir / "repodata.json").write_text(json.dumps({"packages": packages}))
    monkeypatch.setenv("PROVENBENCH_CHANNEL", root.as_uri())
    monkeypatch.setenv("PROVENBENCH_CACHE", str(root / "cache"))


def with_late_threads(study, code):
    words = [sys.executable, "-c", LATE_THREADS + code]
    return subprocess.run(words, cwd=study.root, capture_output=True, text=True, timeout=120)


@pytest.fixture
def study(study):
    study.write("containers/base.yaml", "conda: [python]\n")
    study.write("envs/mine.yaml", "conda: [python]\n")
    return study


@pytest.mark.parametrize(
    ("wanted", "status", "said"), [("python", 0, "Locked 1 packages"), ("absent", 2, "absent")]
)
def test_solving_exits_with_its_own_status(study, tmp_path, monkeypatch, wanted, status, said):
    publish(tmp_path, monkeypatch)
    study.write("envs/mine.yaml", f"conda: [{wanted}]\n")
    done = with_late_threads(study, LOCK)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr


@pytest.mark.parametrize(
    ("listed", "status", "said"), [("bin/python", 0, ""), ("bin/absent", 1, "could not unpack")]
)
def test_installing_exits_with_its_own_status(study, tmp_path, monkeypatch, listed, status, said):
    publish(tmp_path, monkeypatch, listed)
    study.command("lock")
    done = with_late_threads(study, BUILD)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr
    assert bool(list(tmp_path.glob("cache/environments/*/env/bin/python"))) == (status == 0)


def test_killed_child_is_a_fault_of_the_machine():
    with pytest.raises(MachineFault, match=r"solving stopped early \(status -9\)"):
        in_child_process("solving", lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_child_ends_when_its_parent_is_killed():
    code = (
        "import os, time; from provenbench.environments.install import in_child_process\n"
        "in_child_process('', lambda: (print(os.getpid(), flush=True), time.sleep(60)))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.kill()
        parent.communicate(timeout=30)  # the pipe closes only once the child has gone too
