"""Checks one finished process of a command, and reads its metrics."""

import contextlib
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from provenbench.files.digests import path_digest
from provenbench.model import units
from provenbench.model.axes import Value
from provenbench.model.events import CommandRun
from provenbench.model.facts import Device
from provenbench.model.measurement import Outcome
from provenbench.model.placeholders import fill
from provenbench.model.workload import Wrong
from provenbench.programs.metrics import quoted, read_metric
from provenbench.provenance.probe import Facts
from provenbench.study.commands import Check
from provenbench.study.loading import StudyWorkload
from provenbench.worker.supervision.children import Finished

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SEARCH_S = 20


def check_run(
    workload: StudyWorkload, run: CommandRun, folder: Path, facts: Facts, devices: list[Device]
) -> Outcome:
    """Check what a run left in `folder`. `devices` are all that it could have used."""
    values = run["values"]
    stdout, stderr = (
        _COLOURS.sub("", (folder / name).read_text("utf-8")) for name in ("stdout", "stderr")
    )
    output = f"{stdout}\n{stderr}"
    try:
        errors = [_check(c, stdout, folder / "scratch", values) for c in workload.entry.check or []]
        if pattern := workload.entry.confirm_device:
            with _time_limit(pattern):
                _confirm(fill(pattern, values, re.escape), output, facts, devices)
        samples = {}
        for name, rule in workload.metrics.items():
            if rule.pattern is None:
                samples[name] = [run["wall_ms"] * (units.factor("ms", rule.unit) or 1)]
                continue
            with _time_limit(rule.pattern):
                pattern = fill(rule.pattern, values, re.escape)
                samples[name] = [read_metric(rule, pattern, output, truncated=run["truncated"])]
    except Wrong as wrong:
        return {"status": "wrong", "reason": str(wrong), "log": Finished(stdout, stderr).log}
    worst = max((error for error in errors if error is not None), default=None)
    return {"status": "ok", "measurement": {"samples": samples, "error_over_bound": worst}}


@contextlib.contextmanager
def _time_limit(pattern: str) -> Iterator[None]:
    """Raise Wrong if searching takes too long, as a pattern that backtracks can."""

    def give_up(*_: object) -> None:
        raise Wrong(f"searching the output for `{pattern}` took over {_SEARCH_S} s")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _SEARCH_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _check(check: Check, stdout: str, scratch: Path, values: Mapping[str, Value]) -> float | None:
    """Raise Wrong, or return the error as a share of the tolerance if the check has one."""
    if check.stdout:
        with _time_limit(check.stdout):
            _require_printed(fill(check.stdout, values, re.escape), stdout)
    if not check.file:
        return None
    name = fill(check.file, values)
    if not (scratch / name).is_file():
        raise Wrong(f"the command wrote no file `{name}`")
    if check.sha256 and (found := path_digest(scratch / name)) != check.sha256.lower():
        raise Wrong(f"`{name}` has the SHA-256 hash {found}, not {check.sha256.lower()}")
    if not check.against:
        return None
    from provenbench.programs.references import compare_files  # with numpy, which is slow to load

    reference = Path(str(values["study"]), fill(check.against, values))
    if reference.exists() and reference.samefile(scratch / name):
        raise Wrong(f"`{name}` is the reference itself, so this check could not fail")
    return compare_files(name, scratch / name, reference, check.tolerance)


def _require_printed(pattern: str, stdout: str) -> None:
    """Require a match that splits no number at either end: `checksum 42` refuses 421."""
    opens, closes = pattern[0].isdigit(), re.search(r"(?<![\d.\\])\d+$", pattern)
    for match in re.finditer(pattern, stdout, re.MULTILINE):
        before, after = stdout[match.start() - 1 : match.start()], stdout[match.end() :][:40]
        if not (opens and before.isdigit()) and not (closes and re.match(r"\d|\.\d*[1-9]", after)):
            return
    raise Wrong(f"the check's `{pattern}` is not in the standard output, which is {quoted(stdout)}")


def _confirm(pattern: str, output: str, facts: Facts, seen: Sequence[Device]) -> None:
    """Raise Wrong unless each match names the target's device, by its name or PCI address."""
    own_name = facts.device["name"] if facts.device else facts.machine["cpu"]["model"]
    pci = facts.device["pci"] if facts.device else None
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise Wrong(f"`confirm_device` does not match; the command printed {quoted(output)}")
    own = _plain(own_name)
    for match in matches:
        said = _plain(match[min(1, match.re.groups)] or "")
        names = {own, *(_plain(other["name"]) for other in seen)}
        meant = names & {said} or {name for name in names if name in said or said in name}
        if not said or (meant != {own} and not (pci and pci.endswith(said))):
            raise Wrong(
                f"it ran on another device than {own_name}: it printed "
                f"{quoted(output + ' ', match.start())}"
            )


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())
