"""Runs the processes of a command's cases, each in a new scratch folder.

The caller reads the metrics and checks the files, since it has the libraries for that. The worker
waits for each outcome, so that no checking disturbs the next process.
"""

import contextlib
import functools
import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

from provenbench.model import placeholders
from provenbench.model.axes import Value
from provenbench.model.disturbance import share_of
from provenbench.model.errors import MachineFault
from provenbench.model.events import Access, CommandRun, Ended, Observed, emit
from provenbench.model.facts import Device, Discovery
from provenbench.model.job import HOST_IS_UNPINNED, CommandJob, Order, Proceed, Purpose, Start
from provenbench.model.measurement import Failure, Measurement, Outcome
from provenbench.model.profile import TOOLS, Profile, Profiling
from provenbench.model.suites import REPORT, Invocation
from provenbench.worker.discovery import selection
from provenbench.worker.discovery.identification import libraries_loaded
from provenbench.worker.mpi.starting import RankStarter
from provenbench.worker.observation import libraries
from provenbench.worker.observation.observer import Observer
from provenbench.worker.profiling import programs
from provenbench.worker.supervision import children, counting, own_builds
from provenbench.worker.supervision.kept_files import KeptFiles, past_change_ns
from provenbench.worker.supervision.observing import outcome_unobserved, run_observed
from provenbench.worker.timing.scheduling import move_to_cpu

LINGER_S = 5
"""How long to wait for processes that a command left running. Longer ones are taken for servers."""


class CommandRunner:
    """Runs the processes of one command's cases."""

    def __init__(self, job: CommandJob, orders: Iterator[Order]) -> None:
        self._job, self._orders = job, orders
        self._started: dict[int, Start] = {}
        self._invocations: dict[int, Invocation] = {}
        """The latest invocation of each case that is a suite."""
        self._round: int | None = None
        self._devices: list[Device] = []
        self._device_values: dict[str, Value] = {}
        """The placeholders of the target's device, in this round."""
        self._numbers = itertools.count()
        self._leaving_servers: set[tuple[int, tuple[str, ...]]] = set()
        self._ending: set[tuple[int, tuple[str, ...]]] = set()
        self._misuses: dict[int, str | None] = {}
        """How each case's first observed command went past its build, if it did."""
        self._keeping_state: set[int] = set()
        self._counter = counting.best_counter() if "instructions" in job["runs"] else None
        allocation = job["allocation"]
        self._starter = RankStarter(allocation, Path(job["file"]).parent)
        self._container = allocation["container"] if allocation else None
        self._variables = self._container["variables"] if self._container else os.environ
        """The target's environment variables."""
        _set_locale(self._variables, job["locale"])

    def start(self, order: Start) -> None:
        self._started[order["case"]] = order
        if "invocation" in order:
            self._invocations[order["case"]] = order["invocation"]
            self._misuses.pop(order["case"], None)  # other benchmarks may read other files
        if order["round"] != self._round:
            self._round = order["round"]
            self._devices, self._device_values = self._device_now()

    def proceed(self, order: Proceed) -> Ended:
        """Run the command to its end, once for each purpose of the job."""
        index, (first, *others) = order["case"], self._job["runs"]
        move_to_cpu(order["cpu"])
        start = self._started.pop(index)
        if asked := start.get("profiling"):
            return {"event": "ended", "outcome": self._profiled(index, asked, start)}
        outcome = self._outcome(index, first, is_first=start["is_first"])
        for purpose in others:
            if outcome["status"] == "ok":
                outcome = _merged(outcome["measurement"], self._outcome(index, purpose))
        return {"event": "ended", "outcome": outcome}

    def observe_again(self, index: int) -> Observed:
        """Observe one more process of a case that keeps state, since it may read other files."""
        observer = self._observer()
        if index in self._keeping_state:
            self._keeping_state.remove(index)
            with self._process_folder(index) as (folder, values):
                self._run(index, "times", values, folder, observer)
        return observer.event()

    def _profiled(self, index: int, asked: Profiling, start: Start) -> Outcome:
        """Profile a run. py-spy slows the command, so a second run then gives the time."""
        profiled = self._outcome(index, "times", is_first=start["is_first"], profiling=asked)
        if asked["profiler"] != "py-spy" or profiled["status"] != "ok":
            return profiled
        timed = self._outcome(index, "times", profiling=asked | {"profiler": "perf"})
        if timed["status"] == "ok":
            profile = profiled["measurement"]["profile"]
            profile["wall_ms"] = timed["measurement"]["profile"]["wall_ms"]
            timed["measurement"]["profile"] = profile
        return timed

    def _outcome(
        self,
        index: int,
        purpose: Purpose,
        *,
        is_first: bool = False,
        profiling: Profiling | None = None,
    ) -> Outcome:
        """Run a case in a new folder, and return the outcome of the caller's check."""

        def checked_run(observer: Observer | None, *, is_reported: bool = False) -> Outcome:
            with self._process_folder(index) as (folder, values):
                failure = self._job["cases"][index]["build_failure"]
                to_keep = KeptFiles(folder / "scratch", self._job["kept_patterns"], values)
                result = failure or self._run(index, purpose, values, folder, observer, profiling)
                if observer and is_reported:
                    emit(seen := observer.event())
                    if _keeps_state(seen["accesses"], folder):
                        self._keeping_state.add(index)
                emit(
                    {
                        "event": "ran",
                        "case": index,
                        "folder": str(folder),
                        "devices": self._devices,
                        "result": result,
                        "kept": to_keep.written(),
                    }
                )
                reply = next(self._orders)
                assert reply["order"] == "checked"
                return reply["outcome"]

        if not is_first and purpose != "memory":  # only the observer sees a small peak of memory
            return checked_run(None)
        observer = self._observer()
        observed = checked_run(observer, is_reported=is_first)
        outcome = outcome_unobserved(observed, observer, checked_run)
        # This comes last, since a run that is not observed would pass.
        if outcome["status"] == "ok" and (why := self._misuses.get(index)):
            return {"status": "crashed", "reason": f"the command {why}"}
        return outcome

    def _observer(self) -> Observer:
        job = self._job
        return Observer([Path(job["file"]).parent, Path(job["study"], "results/builds")])

    @contextlib.contextmanager
    def _process_folder(self, index: int) -> Iterator[tuple[Path, dict[str, Value]]]:
        """Make the folder of one process, and give it with the values of the placeholders."""
        job = self._job
        folder = Path(job["file"]).parent / f"process-{next(self._numbers)}"
        folder.mkdir()
        values = job["cases"][index]["values"] | self._device_values
        if job["cwd"]:
            (folder / "scratch").symlink_to(placeholders.fill(job["cwd"], values))
        else:
            (folder / "scratch").mkdir()
        if invocation := self._invocations.get(index):
            (folder / REPORT).mkdir()
            values[REPORT] = str(folder / REPORT)
            for name, text in invocation.get("files", {}).items():
                (folder / REPORT / name).write_text(text, "utf-8")
        yield folder, values | {"stdout": str(folder / "stdout")}
        shutil.rmtree(folder, ignore_errors=True)

    def _device_now(self) -> tuple[list[Device], dict[str, Value]]:
        """Return all devices, and the placeholders of the target's. Their order is not stable."""
        job = self._job
        if not job["device"] or not job["device_placeholders"]:
            return [], {"device_name": job["cpu_name"]}
        devices = self._listed_devices()
        found = selection.chosen(job["selector"], devices)
        if list(map(selection.identity, found)) != [job["device"]]:
            raise MachineFault(selection.changed(found))
        facts = {**found[0], "device_name": found[0]["name"]}
        return devices, {n: str(facts[n]) for n in placeholders.DEVICE if facts.get(n) is not None}

    def _listed_devices(self) -> list[Device]:
        """List the devices in a new process. This one starts others, so it must load no driver."""
        entry, variables = self._starter.entering(self._variables, Path("/"))
        words = [*entry, *self._starter.worker_words("discovery.probe", "devices")]
        lines = subprocess.check_output(words, env=variables).splitlines()
        discovery: Discovery = json.loads(next(s for s in lines if s.startswith(b'{"event"')))
        return discovery["devices"]

    def _case_variables(self, case: int) -> dict[str, str]:
        """Return the target's environment variables, changed by the workload's `env`."""
        variables, stated = dict(self._variables), self._job["cases"][case]["variables"]
        if any(map(is_locale_variable, stated)) and "LC_ALL" not in self._job["locale"]:
            variables.pop("LC_ALL", None)  # the default would overrule the workload's locale
        return variables | stated

    def _run(
        self,
        case: int,
        purpose: Purpose,
        values: dict[str, Value],
        folder: Path,
        observer: Observer | None,
        profiling: Profiling | None = None,
    ) -> CommandRun | Failure:
        """Run one process's steps: `prepare`, the command, and the checks' commands."""
        job, scratch = self._job, folder / "scratch"
        if lacking := [name for name in job["device_placeholders"] if name not in values]:
            reason = f"it needs `{{{lacking[0]}}}`, and this target has no device that gives one"
            return {"status": "skipped", "reason": reason}

        if purpose == "instructions" and not self._counter:
            reason = "this kernel gives no hardware counters, and `valgrind` is not installed"
            return {"status": "skipped", "reason": reason, "transient": True}

        home = placeholders.fill(job["cwd"], values) if job["cwd"] else job["study"]
        if not Path(home).is_dir():
            return {"status": "crashed", "reason": f"`cwd`: there is no folder {home}"}
        invocation = self._invocations.get(case, Invocation(words=job["command"]))
        ranks = job["cases"][case].get("ranks")

        def run(
            words: Sequence[str],
            stdin: Path = Path(os.devnull),
            wrapper: Sequence[str] = (),
            adapted: programs.Adapter | None = None,
        ) -> children.Finished:
            is_command = words is invocation["words"]
            step = case, tuple(job["command"] if is_command else words)
            filled = [*wrapper, *program_words(words, values, home)]
            variables = self._case_variables(case)
            if adapted:
                filled, variables = adapted(filled, variables)
            timeout_s = job["protocol"]["timeout"]
            # The warm-up shows whether what a step leaves running ever ends.
            linger_s = timeout_s if step in self._ending else min(LINGER_S, timeout_s)
            if step in self._leaving_servers:
                linger_s = 0

            def once(started: Sequence[str], **options: Any) -> children.Finished:
                options["limits_output"] = job["limits_output"] and is_command
                with stdin.open("rb") as file:
                    return children.run(
                        started, scratch, timeout_s, linger_s, stdin=file, **options
                    )

            def launched(started: Sequence[str], env: Mapping[str, str]) -> children.Finished:
                return once(started, env=env)

            if is_command and ranks:
                place = scratch, launched, observer
                done = self._starter.run_ranks(case, ranks, (filled, variables), *place)
            elif self._container:
                done = self._starter.run_in_container(
                    (filled, variables), scratch, launched, observer
                )
            else:
                env = variables if job["cases"][case]["variables"] or adapted else None
                if is_command and case in self._invocations:
                    env = _variables_for(invocation, values, variables)
                alone = functools.partial(once, filled, env=env)
                done = run_observed(alone, observer) if observer else alone()
            if observer and not observer.is_complete and HOST_IS_UNPINNED in os.environ:
                program = shutil.which(filled[len(wrapper)], path=variables.get("PATH")) or ""
                emit(libraries.loaded_event([program, *libraries.linked(program)]))
            if done.background == "killed":
                self._leaving_servers.add(step)
            elif not done.error and not (ranks and observer):  # an observed rank leaves nothing
                self._ending.add(step)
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
        check_commands = job["check_commands"]
        if invocation.get("is_listing"):
            files, check_commands = [], []
        before = {path: past_change_ns(path) for path in files if path.exists()}
        command, count = functools.partial(run, invocation["words"], stdin), None
        profile: Profile | None = None
        if purpose == "instructions" and self._counter:
            done, count = counting.counted(self._counter, command, folder / "counts")
        elif profiling:
            tools = Path(job["file"]).with_name(TOOLS)
            done, profile = programs.profiled(profiling, command, folder / "profile", tools)
        else:
            with self._metered() if purpose == "energy" else contextlib.nullcontext():
                done = command()
        if observer:  # now, since the last accesses are the command's and not a check's
            loaded = libraries_loaded(observer.last_accesses)
            emit({"event": "stack", "compilers": {}, "libraries": loaded})
        if observer and case not in self._misuses:
            build = job["cases"][case].get("own_build")
            self._misuses[case] = build and own_builds.misuse_by_command(
                build, observer, stdin, done
            )
        if failure := done.failure("the command") or (ranks and self._starter.failure(case, ranks)):
            return {"log": done.log, **failure}
        for path, changed_ns in before.items():
            if path.exists() and path.stat().st_ctime_ns == changed_ns:
                reason = f"`{path}` was not written: it is left from before"
                return {"status": "wrong", "reason": reason, "log": done.log}
        (folder / "stdout").write_bytes(done.stdout_bytes)
        (folder / "stderr").write_text(done.stderr, "utf-8")
        for words in check_commands:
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
        if ranks:
            ran["ranks"] = self._starter.seen.get(case, {"are_one_job": None, "cpus": None})
        if count and self._counter:
            ran["instructions"] = count, self._counter
        if profile is not None:
            ran["profile"] = profile
        return ran

    @contextlib.contextmanager
    def _metered(self) -> Iterator[None]:
        """Have the caller read the CPU's energy meter before the block, and after it."""
        emit({"event": "meter"})
        next(self._orders)
        yield
        emit({"event": "meter"})
        next(self._orders)


def _variables_for(
    invocation: Invocation, values: Mapping[str, Value], of_user: Mapping[str, str]
) -> dict[str, str]:
    """Return all environment variables of a suite's process."""
    overrides = invocation.get("overrides", {})
    variables = invocation.get("variables", {}) | dict(of_user)
    variables |= {name: placeholders.fill(text, values) for name, text in overrides.items()}
    folders = [placeholders.fill(text, values) for text in invocation.get("python_path", [])]
    return children.with_python_path(variables, folders)


def _keeps_state(accesses: Sequence[tuple[Access, str]], folder: Path) -> bool:
    """Tell whether a process wrote a lasting file that it had looked at, such as a cache."""
    lasting = [(a, name) for a, name in accesses if not name.startswith((str(folder), "/dev/"))]
    looked_at: set[str] = set()
    for access, name in lasting:
        if access in ("examined", "read", "updated") and "/__pycache__/" not in name:
            looked_at.add(name)
        if access in ("written", "appended", "updated") and name in looked_at:
            return True
    return False


def _merged(first: Measurement, other: Outcome) -> Outcome:
    """Add another run's metrics to a process's, unless that run failed."""
    if other["status"] != "ok":
        return other
    samples = first["samples"] | other["measurement"]["samples"]
    merged = first | {"samples": samples}
    if losses := [run["lost"] for run in (first, other["measurement"]) if "lost" in run]:
        merged["lost"] = max(losses, key=share_of)
    return {"status": "ok", "measurement": merged}


def _set_locale(variables: MutableMapping[str, str], stated: Mapping[str, str]) -> None:
    """Give commands the C locale, or the target's: another one prints twelve thousand as 12.000."""
    for name in list(filter(is_locale_variable, variables)):
        del variables[name]
    variables.update({"LANG": "C"} | dict(stated or {"LC_ALL": "C"}))


def is_locale_variable(name: str) -> bool:
    return name.startswith("LC_") or name in ("LANG", "LANGUAGE")


def program_words(words: Sequence[str], values: Mapping[str, object], home: str) -> list[str]:
    """Fill a command's placeholders. A program such as `./bench` is looked for in `home`."""
    program, *rest = placeholders.fill_words(words, values)
    return [str(Path(home, program)) if "/" in program else program, *rest]
