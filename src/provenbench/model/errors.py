"""Failures that the user can act on. They are shown as a message, never as a traceback."""

import difflib
import errno
import functools
import os
import sys
from collections.abc import Iterable

_READ_ONLY_ADVICE = "A read-only study can be copied, and PROVENBENCH_CACHE moves the cache"


class Problem(Exception):
    """Bad usage, config or input."""

    exit_status = 2


class MachineFault(Problem):
    """The machine failed, not the workload: nothing is stored, and the next sweep tries again."""

    exit_status = 1


class CheckFailed(Problem):
    """A check that the user asked for did not pass."""

    exit_status = 1


def fault_of(error: OSError) -> MachineFault:
    """Turn an error of the operating system into a message, with the remedy if one is known."""
    place = f"`{error.filename2 or error.filename}`" if error.filename else "a file"
    if error.errno == errno.EROFS:
        why = f"{place} cannot be written: its file system is read-only"
        return MachineFault(f"{why}. {_READ_ONLY_ADVICE}")
    if error.errno == errno.EACCES:
        return MachineFault(f"{place}: Permission denied. {_READ_ONLY_ADVICE}")
    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
        return MachineFault(str(error))
    return MachineFault(
        f"the disk is full ({error}); stored results are intact. Free some of it, perhaps with "
        "`provenbench clean`, and run again"
    )


def raise_if_disk_was_full(output: str) -> None:
    """Raise MachineFault if the output of a program that failed reports a full disk."""
    for number in (errno.ENOSPC, errno.EDQUOT):
        if (message := os.strerror(number)).lower() in output.lower():
            raise fault_of(OSError(number, message))


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a hint such as "did you mean `x`?", for a message about an unknown name."""
    names = list(valid)
    if not names:
        return "there are none"

    def similarity(candidate: str) -> float:
        return difflib.SequenceMatcher(None, name[:200].casefold(), candidate.casefold()).ratio()

    nearest = max(names, key=similarity)
    choices = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    if similarity(nearest) >= 0.6:
        return f"did you mean `{nearest}`?"
    return f"the nearest is `{nearest}` (choose from {choices})"


@functools.cache
def warn_once(message: str) -> None:
    print(message, file=sys.stderr)
