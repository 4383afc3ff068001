"""Run the script that the command line names, in a fork of the sweep's job server.

Where there is no server, as on a cluster's node, the script gets a new Python. This file imports
little, since every job starts it. See `provenbench.sweep.jobs`.
"""

import marshal
import os
import signal
import socket
import sys


def main(words: list[str]) -> None:
    server = socket.socket(socket.AF_UNIX)
    try:
        server.connect(os.environ["PROVENBENCH_JOB_SERVER"])
        socket.send_fds(server, [b"\0"], [0, 1, 2])
    except (KeyError, OSError):
        os.execv(sys.executable, [sys.executable, "-P", *words])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the job gets Ctrl-C too, and then cleans up
    server.sendall(marshal.dumps((words, dict(os.environ), os.getcwd())))  # noqa: PTH109
    try:
        status = server.recv(1)
    except ConnectionError:
        status = b""
    sys.exit(status[0] if status else f"The job of {words[0]} was killed")


if __name__ == "__main__":
    main(sys.argv[1:])
