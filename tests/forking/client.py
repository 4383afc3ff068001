"""Stands in for `python ARGUMENTS`, which the server forks: `client.py SOCKET ARGUMENTS`.

It passes on its arguments, variables, folder and standard streams, and ends as the forked process
did. If the server could not imitate a new Python under these conditions, it becomes a real one.
"""

import marshal
import os
import resource
import socket
import sys

# Python, the loader or an imported library reads these once, as it starts.
READ_AT_START = (b"PYTHON", b"LD_", b"LANG", b"LC_", b"TZ=", b"HOME=", b"XDG_C", b"MPL")
REFUSED = b"refused"


def first_variables():
    """Return the environment as it was before Python changed the C locale."""
    with open("/proc/self/environ", "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
        return file.read().split(b"\0")[:-1]


def conditions():
    """Return what a forked process takes from the server, and a new one from its parent."""
    os.umask(umask := os.umask(0))
    limits = resource.RLIMIT_AS, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE
    return (
        sorted(entry for entry in first_variables() if entry.startswith(READ_AT_START)),
        [resource.getrlimit(limit) for limit in limits],
        os.sched_getaffinity(0),
        umask,
    )


def main(address, *arguments):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(address)
    request = conditions(), arguments, dict(os.environ), os.getcwd()  # noqa: PTH109
    socket.send_fds(connection, [marshal.dumps(request)], [0, 1, 2])
    reply = connection.recv(100)
    if reply == REFUSED:
        variables = dict(entry.split(b"=", 1) for entry in first_variables())
        os.execve(sys.executable, [sys.executable, *arguments], variables)
    if (status := int(reply)) < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
