"""Tells the logs of a sweep's jobs from the user's files in `results/logs`."""

import json
import re
from pathlib import Path

from provenbench.files.digests import path_digest
from provenbench.files.disk import write_whole

HEADING = "Log of a provenbench job"
"""The first line of every log."""
_EARLIER = ".earlier.json"
# Releases up to 0.3 wrote no heading. Unless a job failed, its log has only these lines.
_ROUTINE = re.compile(
    rb"((Building .+ (as|for|again,)|Fetching .+ of|Measuring .+ on) .+\n)*(done\n)?"
)
_MAY_HOLD_AN_ERROR = ("environment", "dataset", "probe", "measure")


def is_job_log(path: Path, logs: Path) -> bool:
    """Say whether a job wrote a file in the folder `logs`."""
    if _start(path).startswith(HEADING.encode()) or _ROUTINE.fullmatch(_start(path)):
        return True
    noted = logs / _EARLIER
    earlier = json.loads(noted.read_bytes()) if noted.exists() else _earlier_logs(logs)
    return bool(earlier.get(str(path.relative_to(logs))) == path_digest(path))


def note_earlier_logs(logs: Path) -> None:
    """List the logs of an earlier release, before a sweep replaces those that show its presence."""
    if not (logs / _EARLIER).exists() and (earlier := _earlier_logs(logs)):
        write_whole(logs / _EARLIER, json.dumps(earlier))


def _earlier_logs(logs: Path) -> dict[str, str | None]:
    """Return the digests of the logs with free text, if an earlier release ran the last sweep."""
    witnesses = (logs / "summary.log", logs / "evidence.log", *logs.glob("probe/*.log"))
    if not any(path.is_file() and _start(path) == b"done\n" for path in witnesses):
        return {}
    names = (path.relative_to(logs) for path in logs.rglob("*.log") if path.is_file())
    return {
        str(name): path_digest(logs / name)
        for name in names
        if name.parts[0] in _MAY_HOLD_AN_ERROR or _start(logs / name).endswith(b"done\n")
    }


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)
