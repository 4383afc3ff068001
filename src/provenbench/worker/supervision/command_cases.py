"""Takes a command's cases through one round: a process each, in a new scratch folder.

The caller reads the figures and judges the files, since it has the libraries for that. This side
waits for each answer, so that no judging disturbs the next process.
"""

import itertools
import json
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from provenbench.files.digests import blind_s
from provenbench.model import placeholders
from provenbench.worker.discovery import selection
from provenbench.worker.supervision import children

Event = dict[str, Any]
_numbers = itertools.count()


def one_round(job: Mapping[str, Any], order: Sequence[int]) -> Iterator[Event]:
    device, seen = job["cpu"], []
    if order and job["device"] and job["names_device"]:
        seen = _devices()
        found = selection.chosen(job["selector"], seen)
        if list(map(selection.identity, found)) != [job["device"]]:
            reason = selection.changed(found)
            yield {"event": "outcome", "case": order[0], "status": "fault", "reason": reason}
            return
        device = dict(found[0]) | {"device_name": found[0]["name"]}
    known = {name: device[name] for name in placeholders.DEVICE if device.get(name) is not None}
    for case in order:
        yield {"event": "begin", "case": case}
        folder = Path(job["file"]).with_name(f"process-{next(_numbers)}")
        (folder / "scratch").mkdir(parents=True)
        asked = job["commands"][case]
        values = asked["values"] | known | {"stdout": str(folder / "stdout")}
        ran = _run(job, values, folder) if asked["failure"] is None else asked
        yield {"event": "ran", "case": case, "folder": str(folder), "devices": seen} | ran
        while not (folder / "answer").exists():
            time.sleep(0.0002)
        answer = json.loads((folder / "answer").read_text())
        shutil.rmtree(folder, ignore_errors=True)
        yield {"event": "outcome", "case": case} | answer


def _devices() -> list[dict[str, Any]]:
    """From a process of its own: this one starts others, so it must not load a driver."""
    words = children.worker_words("discovery.probe", "devices")
    lines = subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return list(json.loads(next(s for s in lines if s.startswith(b'{"event"')))["devices"])


def _run(job: Mapping[str, Any], values: dict[str, Any], folder: Path) -> Event:
    if lacking := [name for name in job["names_device"] if name not in values]:
        reason = f"it needs `{{{lacking[0]}}}`, and this target has no device that gives one"
        return {"failure": {"status": "skipped", "reason": reason}}

    def run(words: Sequence[str]) -> children.Finished:
        filled = program_words(words, values, job["study"])
        return children.run(filled, folder / "scratch", job["protocol"]["timeout"])

    files = [folder / "scratch" / placeholders.fill(name, values) for name in job["checked_files"]]
    before = {path: past_change_ns(path) for path in files if path.exists()}
    done = run(job["command"])
    if done.failure:
        return {"failure": done.outcome("the command")}
    for path, changed_ns in before.items():
        if path.exists() and path.stat().st_ctime_ns == changed_ns:
            reason = f"`{path}` was not written: it is left from before"
            return {"failure": {"status": "wrong", "reason": reason, "log": done.log}}
    (folder / "stdout").write_text(done.stdout, "utf-8")
    (folder / "stderr").write_text(done.stderr, "utf-8")
    for words in job["check_commands"]:
        if (check := run(words)).failure:
            failure = check.outcome("the check's command")
            status = "wrong" if failure["status"] == "crashed" else failure["status"]
            return {"failure": failure | {"status": status, "log": f"{done.log}\n{check.log}"}}
    return {"failure": None, "wall_ms": done.wall_ms, "cut": done.cut, "values": values}


def past_change_ns(path: Path) -> int:
    """When it last changed. It returns once another change would get a later time."""
    changed_ns = path.stat().st_ctime_ns
    time.sleep(blind_s(changed_ns))
    return changed_ns


def program_words(words: Sequence[str], values: Mapping[str, object], home: str) -> list[str]:
    """A program such as `./bench` is looked for in `home`, since the scratch folder is empty."""
    program, *rest = (placeholders.fill(word, values) for word in words)
    return [str(Path(home, program)) if "/" in program else program, *rest]
