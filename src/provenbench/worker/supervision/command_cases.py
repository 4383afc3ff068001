"""Takes a command's cases through one round: a process each, in a new scratch folder.

The caller reads the metrics and checks the files, since it has the libraries for that. The worker
waits for each answer, so that no checking disturbs the next process.
"""

import itertools
import json
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from provenbench.files.digests import unsettled_s
from provenbench.model import placeholders
from provenbench.model.axes import Value
from provenbench.model.errors import MachineFault
from provenbench.model.events import CommandRun, emit
from provenbench.model.facts import Device, Discovery
from provenbench.model.job import CommandJob
from provenbench.model.measurement import Failure, Outcome
from provenbench.worker.discovery import selection
from provenbench.worker.supervision import children

_numbers = itertools.count()


def one_round(job: CommandJob, order: Sequence[int]) -> Iterator[tuple[int, Outcome]]:
    """Run each case once, and yield its index and outcome."""
    devices: list[Device] = []
    of_device: dict[str, Value] = {"device_name": job["cpu_name"]}
    if job["device"] and job["device_placeholders"]:
        devices = _devices()
        found = selection.chosen(job["selector"], devices)
        if list(map(selection.identity, found)) != [job["device"]]:
            raise MachineFault(selection.changed(found))
        facts = {**found[0], "device_name": found[0]["name"]}
        of_device = {n: str(facts[n]) for n in placeholders.DEVICE if facts.get(n) is not None}
    for index in order:
        emit({"event": "begin", "case": index})
        case, folder = job["cases"][index], Path(job["file"]).with_name(f"process-{next(_numbers)}")
        (folder / "scratch").mkdir(parents=True)
        values = case["values"] | of_device | {"stdout": str(folder / "stdout")}
        result = case["build_failure"] or _run(job, values, folder)
        emit({"event": "ran", "folder": str(folder), "devices": devices, "result": result})
        while not (folder / "answer").exists():
            time.sleep(0.0002)
        answer: Outcome = json.loads((folder / "answer").read_text())
        shutil.rmtree(folder, ignore_errors=True)
        yield index, answer


def _devices() -> list[Device]:
    """List the devices in a new process: this one starts others, so it must not load a driver."""
    words = children.worker_words("discovery.probe", "devices")
    lines = subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    discovery: Discovery = json.loads(next(s for s in lines if s.startswith(b'{"event"')))
    return discovery["devices"]


def _run(job: CommandJob, values: dict[str, Value], folder: Path) -> CommandRun | Failure:
    if lacking := [name for name in job["device_placeholders"] if name not in values]:
        reason = f"it needs `{{{lacking[0]}}}`, and this target has no device that gives one"
        return {"status": "skipped", "reason": reason}

    def run(words: Sequence[str]) -> children.Finished:
        filled = program_words(words, values, job["study"])
        return children.run(filled, folder / "scratch", job["protocol"]["timeout"])

    files = [folder / "scratch" / placeholders.fill(name, values) for name in job["checked_files"]]
    before = {path: past_change_ns(path) for path in files if path.exists()}
    done = run(job["command"])
    if failure := done.failure("the command"):
        return failure
    for path, changed_ns in before.items():
        if path.exists() and path.stat().st_ctime_ns == changed_ns:
            reason = f"`{path}` was not written: it is left from before"
            return {"status": "wrong", "reason": reason, "log": done.log}
    (folder / "stdout").write_text(done.stdout, "utf-8")
    (folder / "stderr").write_text(done.stderr, "utf-8")
    for words in job["check_commands"]:
        if failure := run(words).failure("the check's command"):
            status = "wrong" if failure["status"] == "crashed" else failure["status"]
            return {**failure, "status": status, "log": f"{done.log}\n{failure['log']}"}
    return {"status": "ok", "wall_ms": done.wall_ms, "truncated": done.truncated, "values": values}


def past_change_ns(path: Path) -> int:
    """Return when a file last changed, after waiting until a new change would get a later time."""
    changed_ns = path.stat().st_ctime_ns
    time.sleep(unsettled_s(changed_ns))
    return changed_ns


def program_words(words: Sequence[str], values: Mapping[str, object], home: str) -> list[str]:
    """Fill a command's placeholders. A program such as `./bench` is looked for in `home`."""
    program, *rest = (placeholders.fill(word, values) for word in words)
    return [str(Path(home, program)) if "/" in program else program, *rest]
