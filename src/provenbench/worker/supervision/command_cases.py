"""Takes a command's cases through one round: a process each, in a new scratch folder.

The caller reads the metrics and checks the files, since it has the libraries for that. The worker
waits for each answer, so that no checking disturbs the next process.
"""

import functools
import itertools
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from provenbench.files.digests import unsettled_s
from provenbench.model import placeholders
from provenbench.model.axes import Value
from provenbench.model.errors import MachineFault
from provenbench.model.events import CommandRun, emit
from provenbench.model.facts import Device, Discovery
from provenbench.model.job import CommandJob, Purpose
from provenbench.model.measurement import Failure, Measurement, Outcome
from provenbench.worker.discovery import selection
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision import children, counting
from provenbench.worker.supervision.observing import run_observed

LINGER_S = 5
"""How long to wait for processes that a command left running. Longer ones are taken for servers."""


class Runner:
    """Runs the processes of one command's cases."""

    def __init__(self, job: CommandJob) -> None:
        self._job = job
        self._numbers = itertools.count()
        self._leaving_servers: set[tuple[int, tuple[str, ...]]] = set()
        self._counter = counting.best_counter() if "instructions" in job["runs"] else None
        _set_locale(job["locale"])

    def is_on_device(self, index: int) -> bool:
        return True  # the caller names a card only if the command is meant to use it

    def one_round(self, order: Sequence[int], warm_up: bool) -> Iterator[tuple[int, Outcome]]:
        """Run each case once, and yield its index and outcome."""
        devices, of_device = self._device_now()
        for index in order:
            emit({"event": "begin", "case": index})
            first, *others = self._job["runs"]
            checked = functools.partial(self._checked_run, index, devices, of_device)
            outcome = checked(first, observed=warm_up)
            for purpose in others:
                if outcome["status"] == "ok":
                    outcome = _merged(outcome["measurement"], checked(purpose, observed=False))
            yield index, outcome

    def _checked_run(
        self,
        index: int,
        devices: list[Device],
        of_device: dict[str, Value],
        purpose: Purpose,
        *,
        observed: bool,
    ) -> Outcome:
        """Run a case in a new folder, and return what the caller makes of it."""
        job, scratch = self._job, Path(self._job["file"]).parent
        case, folder = job["cases"][index], scratch / f"process-{next(self._numbers)}"
        folder.mkdir()
        if job["cwd"]:
            (folder / "scratch").symlink_to(job["cwd"])
        else:
            (folder / "scratch").mkdir()
        values = case["values"] | of_device | {"stdout": str(folder / "stdout")}
        is_watched = observed or purpose == "memory"  # only the observer sees a small peak
        observer = Observer([scratch, Path(job["study"], "results")]) if is_watched else None
        result = case["build_failure"] or self._run(index, purpose, values, folder, observer)
        if observer and observed:
            emit(observer.event())
        emit({"event": "ran", "folder": str(folder), "devices": devices, "result": result})
        while not (folder / "answer").exists():
            time.sleep(0.0002)
        answer: Outcome = json.loads((folder / "answer").read_text())
        shutil.rmtree(folder, ignore_errors=True)
        return answer

    def _device_now(self) -> tuple[list[Device], dict[str, Value]]:
        """Return all devices, and the placeholders of the target's. Their order is not stable."""
        job = self._job
        if not job["device"] or not job["device_placeholders"]:
            return [], {"device_name": job["cpu_name"]}
        devices = _devices()
        found = selection.chosen(job["selector"], devices)
        if list(map(selection.identity, found)) != [job["device"]]:
            raise MachineFault(selection.changed(found))
        facts = {**found[0], "device_name": found[0]["name"]}
        return devices, {n: str(facts[n]) for n in placeholders.DEVICE if facts.get(n) is not None}

    def _run(
        self,
        case: int,
        purpose: Purpose,
        values: dict[str, Value],
        folder: Path,
        observer: Observer | None,
    ) -> CommandRun | Failure:
        """Run one process's steps: `prepare`, the command, and the checks' commands."""
        job, scratch = self._job, folder / "scratch"
        if lacking := [name for name in job["device_placeholders"] if name not in values]:
            reason = f"it needs `{{{lacking[0]}}}`, and this target has no device that gives one"
            return {"status": "skipped", "reason": reason}

        if purpose == "instructions" and not self._counter:
            reason = "this kernel gives no hardware counters, and `valgrind` is not installed"
            return {"status": "skipped", "reason": reason, "transient": True}

        def run(
            words: Sequence[str], stdin: Path = Path(os.devnull), wrapper: Sequence[str] = ()
        ) -> children.Finished:
            step = case, tuple(words)
            filled = [*wrapper, *program_words(words, values, job["cwd"] or job["study"])]
            timeout_s = job["protocol"]["timeout"]
            # The warm-up shows whether what a step leaves running ever ends.
            linger_s = min(LINGER_S, timeout_s) if observer else timeout_s
            if step in self._leaving_servers:
                linger_s = 0

            def once(**options: Any) -> children.Finished:
                with stdin.open("rb") as file:
                    return children.run(filled, scratch, timeout_s, linger_s, stdin=file, **options)

            done = run_observed(once, observer) if observer else once()
            if done.background == "killed":
                self._leaving_servers.add(step)
            return done

        if job["prepare"] and (failure := run(job["prepare"]).failure("the `prepare` command")):
            return failure
        stdin = Path(os.devnull)
        if job["stdin"]:
            name = placeholders.fill(job["stdin"], values)
            stdin = scratch / name if (scratch / name).exists() else Path(job["study"], name)
            if stdin.is_dir() or not os.access(stdin, os.R_OK):
                return {"status": "crashed", "reason": f"`stdin`: no readable file `{name}`"}
        files = [scratch / placeholders.fill(name, values) for name in job["checked_files"]]
        before = {path: past_change_ns(path) for path in files if path.exists()}
        command, count = functools.partial(run, job["command"], stdin), None
        if purpose == "instructions" and self._counter:
            done, count = counting.counted(self._counter, command, folder / "counts")
        else:
            done = command()
        if failure := done.failure("the command"):
            return failure
        for path, changed_ns in before.items():
            if path.exists() and path.stat().st_ctime_ns == changed_ns:
                reason = f"`{path}` was not written: it is left from before"
                return {"status": "wrong", "reason": reason, "log": done.log}
        (folder / "stdout").write_bytes(done.stdout_bytes)
        (folder / "stderr").write_text(done.stderr, "utf-8")
        for words in job["check_commands"]:
            if failure := run(words).failure("the check's command"):
                status = "wrong" if failure["status"] == "crashed" else failure["status"]
                return {**failure, "status": status, "log": f"{done.log}\n{failure['log']}"}
        ran = CommandRun(
            status="ok",
            purpose=purpose,
            wall_ms=done.wall_ms,
            cpu_ms=done.cpu_ms,
            lost=done.lost,
            peak_memory_bytes=done.peak_memory_bytes,
            truncated=done.truncated,
            values=values,
        )
        if done.background:
            ran["background"] = done.background
        if count and self._counter:
            ran["instructions"] = count, self._counter
        return ran


def _merged(first: Measurement, other: Outcome) -> Outcome:
    """Add another run's metrics to a process's, unless that run failed."""
    if other["status"] != "ok":
        return other
    samples = first["samples"] | other["measurement"]["samples"]
    return {"status": "ok", "measurement": first | {"samples": samples}}


def _set_locale(stated: Mapping[str, str]) -> None:
    """Give commands the C locale, or the target's: another one prints twelve thousand as 12.000."""
    for name in list(filter(is_locale_variable, os.environ)):
        del os.environ[name]
    os.environ.update({"LANG": "C"} | dict(stated or {"LC_ALL": "C"}))


def is_locale_variable(name: str) -> bool:
    return name.startswith("LC_") or name in ("LANG", "LANGUAGE")


def _devices() -> list[Device]:
    """List the devices in a new process: this one starts others, so it must not load a driver."""
    words = children.worker_words("discovery.probe", "devices")
    lines = subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    discovery: Discovery = json.loads(next(s for s in lines if s.startswith(b'{"event"')))
    return discovery["devices"]


def past_change_ns(path: Path) -> int:
    """Return when a file last changed, after waiting until a new change would get a later time."""
    changed_ns = path.stat().st_ctime_ns
    time.sleep(unsettled_s(changed_ns))
    return changed_ns


def program_words(words: Sequence[str], values: Mapping[str, object], home: str) -> list[str]:
    """Fill a command's placeholders. A program such as `./bench` is looked for in `home`."""
    program, *rest = placeholders.fill_words(words, values)
    return [str(Path(home, program)) if "/" in program else program, *rest]
