"""Imports provenbench and its libraries once, and forks a process for each client."""

import atexit
import contextlib
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pydantic
from discoveries import remembered_discoveries

import provenbench
from forking import client, client_words

LIBRARIES = (
    *("snakemake.cli", "snakemake.api", "snakemake.workflow", "snakemake.executors.local"),
    *("snakemake.profiles", "snakemake.report.html_reporter", "snakemake.storage", "smart_open"),
    *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_svg"),
    *("matplotlib.backends.backend_pdf", "seaborn", "scipy.stats", "rich.table", "docker"),
)
# These load drivers or PyTorch, which the command's own process never does.
NOT_PRELOADED = ("provenbench.worker", "provenbench.workloads", "provenbench.__main__")


def preload(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if module.name not in NOT_PRELOADED:
            with contextlib.suppress(ModuleNotFoundError):  # a GPU's host may build no environment
                imported = importlib.import_module(module.name)
                if module.ispkg:
                    preload(imported)


def build_validators(base):
    """Build what pydantic would otherwise build in every command, at a model's first use."""
    for model in base.__subclasses__():
        if model.__module__.startswith("provenbench."):
            model.model_rebuild()
        build_validators(model)


def serve(address):
    """Answer clients on this socket until standard input closes."""
    conditions = client.conditions()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen()
    search_path = list(sys.path)
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    preload(provenbench)
    build_validators(pydantic.BaseModel)
    sys.path[:] = search_path  # Snakemake adds to it
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, reap)
    print("ready", flush=True)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if not os.fork():
                try:
                    listener.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    answer(connection, conditions, address)
                finally:
                    os._exit(0)


def reap(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            continue


def answer(connection, conditions, address):
    """Run one client's request in a child, and send the client its exit status."""
    message, streams, _, _ = socket.recv_fds(connection, 2**20, 3)
    wanted, arguments, variables, folder = marshal.loads(message)
    if wanted != conditions:
        connection.send(client.REFUSED)
        return
    if not (child := os.fork()):
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        connection.close()
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        tempfile.tempdir = None
        fork_snakemake_too(address)
        with remembered_discoveries(Path(address).parent):
            os._exit(run(arguments))
    for stream in streams:
        os.close(stream)

    def report():
        ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # its id stays taken
        status = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
        with contextlib.suppress(BrokenPipeError):
            connection.send(b"%d" % status)

    threading.Thread(target=report, daemon=True).start()
    connection.recv(1)  # returns once the client has gone, which is too early if it was killed
    os.kill(child, signal.SIGTERM)
    os.waitpid(child, 0)


def run(arguments):
    """Do what `python -P -m MODULE ...` or `python -P -c CODE ...` does, and return its status."""
    status = 0
    try:
        match arguments:
            case "-P", "-m", module, *words:
                sys.argv = [module, *words]
                runpy.run_module(module, run_name="__main__", alter_sys=True)
            case "-P", "-c", code, *words:
                sys.argv = ["-c", *words]
                exec(code, {"__name__": "__main__"})
            case _:
                raise ValueError(f"only a real Python can run {arguments}")
    except SystemExit as leaving:
        status = leaving.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status


def fork_snakemake_too(address):
    """Send the Snakemake that this process starts to the server. Its jobs are forked from it."""

    def redirected(words):
        match words:
            case [sys.executable, "-P", "-c", code, *_] if "snakemake" in code:
                return [*client_words(address), *words[1:]]
        return words

    execve, start = os.execve, subprocess.Popen.__init__
    os.execve = lambda path, words, env: execve(path, redirected(words), env)
    subprocess.Popen.__init__ = lambda self, args, *more, **options: start(
        self, redirected(args), *more, **options
    )
