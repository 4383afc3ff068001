"""Counts instructions with Valgrind's Callgrind, across `fork` and `exec`.

Callgrind keeps one count for each process. A forked child inherits the count of its parent, and
`exec` throws the count away. So Callgrind is told to dump the count to a file, which also resets
it, before each C function that forks or replaces the program. The total is the sum of the dumps.
Valgrind's log then shows whether every fork and every `exec` did follow a dump.
"""

import collections
import contextlib
import fnmatch
import itertools
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from provenbench.worker.supervision.children import Finished

_FORKS = ("fork", "_Fork", "vfork", "posix_spawn*", "__spawni*")
_EXECS = ("execve", "execveat", "fexecve")
# Processes share the log, so an event may start in the middle of another process's line.
_EVENT = re.compile(
    r"==(?P<started>\d+)== Command: (?P<program>\S*)"
    r"|--(?P<dumped>\d+)-- Start dumping at BB \d+ \((?:--dump-before=)?(?P<trigger>[^)]*)\)"
    r"|: process (?P<forked>\d+) created child (?P<child>\d+)"
)
_EXIT_TRIGGER = "Prg.Term."
Event = dict[str, str]


class Uncountable(Exception):
    """The dumps do not add up to the program's count. The message says why."""


def counted(
    run: Callable[[Sequence[str]], Finished], folder: Path, valgrind: Sequence[str] = ("valgrind",)
) -> tuple[Finished, int | None]:
    """Run a program under Callgrind. If the count would be wrong, the run gets an error.

    `valgrind` is Valgrind's program, with any further flags. The dumps are left as `folder/*/*`.
    """
    for name in ("new", "kept"):
        (folder / name).mkdir(parents=True)
    with _following_log(folder) as events:
        done = run([*valgrind, *_flags(folder)])
    if done.error:
        return done, None
    has_servers = done.background == "killed"  # their work is no part of the result
    try:
        _require_dumps(events, may_be_killed=has_servers)
        return done, _total(folder, events, may_be_killed=has_servers)
    except Uncountable as cause:
        done.error = "crashed", f"cannot be counted by Valgrind: {cause}"
        return done, None


def _flags(folder: Path) -> list[str]:
    """Return the words to put between Valgrind's program and a command."""
    place = str(folder).replace("%", "%%")
    return [
        "--command-line-only=yes",  # ignore ~/.valgrindrc and VALGRIND_OPTS
        *("--tool=callgrind", "--trace-children=yes", "--vgdb=no", "--dump-line=no"),
        *(f"--dump-before={function}" for function in (*_FORKS, *_EXECS)),
        f"--callgrind-out-file={place}/new/%p",
        *("--verbose", "--trace-syscalls=yes", f"--log-file={place}/log", "--"),
    ]


@contextlib.contextmanager
def _following_log(folder: Path) -> Iterator[list[Event]]:
    """Collect the log's events until the block ends. The log is a pipe: `exec` empties a file."""
    events: list[Event] = []
    os.mkfifo(folder / "log")
    # While this end is open, the reader sees no end of file between one process and the next.
    writer = os.open(folder / "log", os.O_RDWR)
    log = (folder / "log").open(encoding="utf-8", errors="replace")
    reader = threading.Thread(target=_follow, args=(log, folder, events), daemon=True)
    reader.start()
    try:
        yield events
    finally:
        os.close(writer)
    reader.join()


def _follow(log: IO[str], folder: Path, events: list[Event]) -> None:
    """Read the log, and move each dump away: after `exec`, Callgrind uses the same names again."""
    numbers = itertools.count()
    with log:
        for line in log:
            events += (match.groupdict("") for match in _EVENT.finditer(line))
            if "-- Dumping done." in line:
                for dump in list((folder / "new").iterdir()):
                    dump.rename(folder / "kept" / str(next(numbers)))


def _require_dumps(events: Sequence[Event], *, may_be_killed: bool) -> None:
    """Require that every process dumped its count before each fork, each `exec` and its end."""
    programs: dict[str, str] = collections.defaultdict(str)
    last_trigger: dict[str, str] = {}
    for number, event in enumerate(events):
        if process := event["dumped"]:
            last_trigger[process] = event["trigger"]
        elif process := event["forked"]:
            if not _is_one_of(_FORKS, last_trigger.get(process, "")):
                raise Uncountable(_without_symbols(programs[process], "starts a process", "fork"))
            last_trigger[process] = ""
            # The child may have written to the log before its parent did.
            last_trigger.setdefault(event["child"], "")
            programs.setdefault(event["child"], programs[process])
        else:
            process = event["started"]
            if number and not _is_one_of(_EXECS, last_trigger.get(process, "")):
                raise Uncountable(_without_symbols(programs[process], "runs a program", "execve"))
            last_trigger[process], programs[process] = "", event["program"]
    for process, trigger in last_trigger.items():
        if trigger != _EXIT_TRIGGER and not may_be_killed:
            raise Uncountable(
                f"a process of `{programs[process]}` was killed by signal 9 before it could report "
                "its count; let the process exit, or end it with another signal"
            )


def _is_one_of(patterns: Sequence[str], function: str) -> bool:
    return any(fnmatch.fnmatchcase(function, pattern) for pattern in patterns)


def _without_symbols(program: str, action: str, function: str) -> str:
    return (
        f"`{program}` {action} without calling a function named `{function}`, as a stripped static "
        "program does; keep its symbols, or link it dynamically"
    )


def _total(folder: Path, events: Sequence[Event], *, may_be_killed: bool) -> int | None:
    """Add up the dumps."""
    texts = (dump.read_bytes() for dump in folder.glob("*/*"))
    totals = [int(total) for text in texts for total in re.findall(rb"^totals: (\d+)", text, re.M)]
    written = sum(bool(event["dumped"]) for event in events)
    if len(totals) != written and not may_be_killed:
        raise Uncountable(f"it wrote {written} partial counts, and {len(totals)} were found")
    return sum(totals) or None
