"""Checks a command's finished process and the device that it ran on, and reads its metrics."""

import contextlib
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from provenbench.files.digests import path_digest
from provenbench.measure.commands.metrics import NotPrinted, has_field_comma, quoted, read_metric
from provenbench.model import units
from provenbench.model.axes import Value
from provenbench.model.events import CommandRun
from provenbench.model.facts import Device
from provenbench.model.job import NAMED, Purpose
from provenbench.model.measurement import Measurement, Outcome
from provenbench.model.numerals import BARE_EXPONENT, THOUSANDS_MARKS
from provenbench.model.placeholders import fill
from provenbench.model.workload import Wrong
from provenbench.provenance.probe import Facts
from provenbench.study.commands import Check, MetricRule
from provenbench.study.loading import StudyWorkload
from provenbench.worker.supervision.children import Finished

_SEARCH_S = 20
_WORK_KILLED = (
    "the command left processes running that had to be killed, so a time would leave out their "
    "work. Make the command wait for them; if they are servers, set `servers: true` (`--servers` "
    "for `time`)"
)

_MOVE = r"(?:\x1b\[|\x9b)[0-9;]*[A-H`adefu]|\x1b[8DEM]|\x08"
_ESCAPE = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours, erasing and the cursor
    r"|(?:\x1b[]PX^_k]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x90-\x9f]*(?:\x07|\x1b\\|\x9c)"  # links
    r"|\x1b[ -/]*[0-~]"  # character sets and modes
    r"|[\x07\x08\x0e\x0f]"  # the bell, backspace, and the shifts that `tput sgr0` may print
)
_ESCAPES = re.compile(f"(?:(?>{_ESCAPE}))++")
_ESCAPE_STARTS = "\x07\x08\x0e\x0f\x1b\x90\x98\x9b\x9d\x9e\x9f"

# Escapes, character classes and repeat counts, whose letters and digits are not literal text.
_NOT_LITERAL = re.compile(r"\\[A-Za-z0-9]|\[(?:\\.|[^]\\])*\]|\{[\d,]*\}")
_GROUP_START = re.compile(r"\(\?(?:[a-zA-Z]*[:)]|P<\w+>)")
_NUMERAL = re.compile(r".*\d.*|[a-f]{4,}")
_BEFORE = re.compile(
    rf"([0-9A-Za-z]|\d[._{THOUSANDS_MARKS}]|(?<![\w.-])[-−.]|\d\.?[eEdDqQ][-+])\Z", re.ASCII
)
_ZERO_EXPONENT = r"(?:[eEdDqQ][-+]0+(?!\d))?"
_AFTER = re.compile(rf"[0-9A-Za-z]|[._{THOUSANDS_MARKS}]\d|\.[eEdDqQ][-+]\d")

_PCI = re.compile(
    r"(?<![0-9a-f])(?<!\d:)(?:([0-9a-f]{4,8}):)?([0-9a-f]{1,2}):([01][0-9a-f])"
    r"(?(1)(?:\.([0-7]))?|\.([0-7]))(?![0-9a-f])",
    re.IGNORECASE,
)


def check_run(
    workload: StudyWorkload, run: CommandRun, folder: Path, facts: Facts, devices: list[Device]
) -> Outcome:
    """Check the output and files that a run left in `folder`, and read its metrics.

    `devices` lists every device that the command could have used.
    """
    values = run["values"]
    is_measured_here = any(rule.pattern is None for rule in workload.metrics.values())
    if run.get("background") == "killed" and is_measured_here and not workload.entry.servers:
        return {"status": "timeout", "reason": _WORK_KILLED}
    patterns = [check.stdout for check in workload.entry.check or []]
    patterns += [workload.entry.confirm_device, *(r.pattern for r in workload.metrics.values())]
    stdout, stderr = _printed(folder) if any(patterns) else ("", "")  # binary output reads slowly
    try:
        for sha256 in filter(None, (c.stdout_sha256 for c in workload.entry.check or [])):
            if (actual := path_digest(folder / "stdout")) != sha256.lower():
                why = f"the SHA-256 hash is {actual}, not {sha256.lower()}"
                raise Wrong(f"its standard output differs: {why}")
        errors = [_check(c, stdout, folder / "scratch", values) for c in workload.entry.check or []]
        if pattern := workload.entry.confirm_device:
            device_name = facts.device["name"] if facts.device else facts.machine["cpu"]["model"]
            with _time_limit(pattern):
                pattern = fill(pattern, values, re.escape)
                confirm_device(pattern, f"{stdout}\n{stderr}", device_name, facts.device, devices)
        samples, unprinted = {}, []
        for name, rule in workload.metrics.items():
            if purpose_of(rule) != run["purpose"]:
                continue
            if rule.pattern is None:
                if not (value := _measured(rule, run)):
                    why = f"its {rule.measure} could not be read on this machine"
                    return {"status": "skipped", "reason": why, "transient": True}
            else:
                pattern, truncated = fill(rule.pattern, values, re.escape), run["truncated"]
                try:
                    with _time_limit(rule.pattern):
                        value = read_metric(rule, pattern, stdout, stderr, truncated=truncated)
                except NotPrinted as error:
                    unprinted.append(error)
                    continue
            samples[name] = [value]
        # A program may have gained or lost a benchmark, which says nothing against its others.
        if unprinted and not any(workload.metrics[name].pattern for name in samples):
            raise unprinted[0]
    except Wrong as wrong:
        return {"status": "wrong", "reason": str(wrong), "log": Finished(*_printed(folder)).log}
    worst = max((error for error in errors if error is not None), default=None)
    measurement: Measurement = {"samples": samples, "error_over_bound": worst}
    if run["purpose"] != "instructions":  # under Valgrind, the peak would be Valgrind's
        measurement["peak_memory_bytes"] = run["peak_memory_bytes"]
    if not all(workload.metrics[name].is_steady for name in samples):
        measurement["lost"] = run["lost"]
    if "profile" in run:
        measurement["profile"] = run["profile"]
    return {"status": "ok", "measurement": measurement}


def _printed(folder: Path) -> tuple[str, str]:
    """Return a run's standard output and error, as plain text."""
    stdout, stderr = ((folder / n).read_text("utf-8", "replace") for n in ("stdout", "stderr"))
    return without_escapes(stdout), without_escapes(stderr)


def purpose_of(rule: MetricRule) -> Purpose:
    return NAMED[rule.measure].purpose if rule.measure else "times"


def _measured(rule: MetricRule, run: CommandRun) -> float:
    """Return a metric that provenbench measures itself, or 0 if it could not be read."""
    values = {
        None: run["wall_ms"],
        "cpu-time": run["cpu_ms"],
        "peak-memory": run["peak_memory_bytes"] or 0,
        "instructions": run["instructions"][0] if "instructions" in run else 0,
        "energy": run.get("energy_j", 0),
    }
    unit = NAMED[rule.measure].unit if rule.measure else "ms"
    return values[rule.measure] * (units.factor(unit, rule.unit) or 1)


@contextlib.contextmanager
def _time_limit(pattern: str) -> Iterator[None]:
    """Raise Wrong if a search takes too long, as it can with a pattern that backtracks."""

    def give_up(*_: object) -> None:
        raise Wrong(f"searching the output for `{pattern}` took over {_SEARCH_S} s")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _SEARCH_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _check(check: Check, stdout: str, scratch: Path, values: Mapping[str, Value]) -> float | None:
    """Raise Wrong if the check fails. If it has a tolerance, return error / tolerance."""
    if check.stdout:
        with _time_limit(check.stdout):
            require_printed(fill(check.stdout, values, re.escape), stdout)
    if not check.file:
        return None
    name = fill(check.file, values)
    if not (scratch / name).is_file():
        raise Wrong(f"the command wrote no file `{name}`")
    if check.sha256 and (actual := path_digest(scratch / name)) != check.sha256.lower():
        raise Wrong(f"`{name}` has the SHA-256 hash {actual}, not {check.sha256.lower()}")
    if not check.against:
        return None
    # This imports numpy, which is slow to load.
    from provenbench.measure.commands.references import compare_files

    reference = Path(str(values["study"]), fill(check.against, values))
    if reference.exists() and reference.samefile(scratch / name):
        raise Wrong(f"`{name}` is the reference itself, so this check could not fail")
    return compare_files(name, scratch / name, reference, check.tolerance)


def without_escapes(text: str) -> str:
    """Remove terminal escape sequences (ECMA-48). A cursor move between digits ends the line."""

    def replacement(run: re.Match[str]) -> str:
        sides = text[run.start() - 1 : run.start()] + text[run.end() : run.end() + 1]
        return "\n" if re.fullmatch(r"[\d.]{2}", sides) and re.search(_MOVE, run[0]) else ""

    has_escapes = any(start in text for start in _ESCAPE_STARTS)  # far quicker than the pattern
    return _ESCAPES.sub(replacement, text) if has_escapes else text


def require_printed(pattern: str, stdout: str) -> None:
    """Raise Wrong unless a match cuts no number: `checksum 42` refuses 421, 42.5 and 42af."""
    literal = _GROUP_START.sub("(", _NOT_LITERAL.sub("~", pattern)).lower()
    leading = tuple(filter(_NUMERAL.fullmatch, re.findall(r"(?:^|\|)\(*([0-9a-z]+)", literal)))
    trailing = tuple(filter(_NUMERAL.fullmatch, re.findall(r"([0-9a-z]+)\)*(?:$|\|)", literal)))
    commas_separate = has_field_comma(pattern)
    cut_match = None
    for match in re.finditer(pattern, stdout, re.MULTILINE):
        (start, end), text = match.span(), match[0].lower()
        before, after = stdout[max(0, start - 3) : start], stdout[end : end + 400]
        if not commas_separate:
            before, after = re.sub(r"(?<=\d),", ".", before), re.sub("^,", ".", after)
        is_cut = text.startswith(leading) and (
            _BEFORE.search(before) or _is_exponent(stdout, start)
        )
        if not is_cut and not (text.endswith(trailing) and _number_continues(text, after)):
            return
        cut_match = cut_match or match
    why = f"the check's `{pattern}` is not in the standard output"
    if cut_match:
        raise Wrong(f"{why}, except as part of another number: {quoted(stdout, cut_match.start())}")
    raise Wrong(f"{why}, which is {quoted(stdout)}")


def _is_exponent(stdout: str, start: int) -> bool:
    """Tell whether the digits at `start` may be an exponent with no letter, as in `0.15-102`."""
    has_mantissa = re.search(r"\.\d+[-+]\Z", stdout[max(0, start - 40) : start])
    return bool(has_mantissa and re.match(BARE_EXPONENT, stdout[start - 1 : start + 5]))


def _number_continues(text: str, after: str) -> bool:
    """Tell whether the text after a match changes its number. A fraction may have more digits."""
    if text[-1].isdigit():
        is_fraction = re.search(r"\.\d+\Z", text[-400:])
        if re.match((r"\d*" if is_fraction else r"\.\d+") + BARE_EXPONENT, after):
            return True
        harmless = r"\d*" if is_fraction else r"(?:\.0+(?!\d))?"
        after = re.sub(f"^{harmless}{_ZERO_EXPONENT}", "", after)
    unit = re.match(r"[A-Za-z]{2,}\b", after)
    return bool(_AFTER.match(after)) and not (unit and units.scale_of(unit[0]))


def confirm_device(
    pattern: str, output: str, name: str, device: Device | None, devices: Sequence[Device]
) -> None:
    """Raise Wrong unless the pattern's matches identify the device `name` among all `devices`."""
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise Wrong(f"`confirm_device` does not match; the command printed {quoted(output)}")
    pci = device["pci"] if device else None
    names = {_padded_words(name), *(_padded_words(candidate["name"]) for candidate in devices)}
    addresses = {address for candidate in devices if (address := candidate["pci"])} | {pci or ""}
    gave_address = False
    for match in matches:
        printed_name = match[min(1, match.re.groups)] or ""
        line = quoted(output + " ", match.start())
        if pci and (printed := list(_PCI.finditer(match[0]))):
            gave_address = True
            matching = {a for a in addresses if any(_same_address(p, a) for p in printed)}
            is_target = matching == {pci} and all(_same_address(p, pci) for p in printed)
        elif re.fullmatch(r"\W*\d{1,2}(\W+\d{1,2})?\W*", printed_name):
            raise Wrong(f"`confirm_device` needs a name or a PCI address, not an index: {line}")
        else:
            is_target = _matching_names(_padded_words(printed_name), names) == {_padded_words(name)}
        if not is_target:
            place = f" at {pci}" if pci else ""
            raise Wrong(f"it ran on another device than {name}{place}: it printed {line}")
    if device and not gave_address and any(_is_twin(device, candidate) for candidate in devices):
        raise Wrong(
            f"`confirm_device` cannot tell which {name} ran, since this machine has several; "
            f"have it match the card's PCI address ({pci}) too. The command printed {line}"
        )


def _padded_words(name: str) -> str:
    """Return a name's words with a space around each, so that `A10` is not found in `A100`."""
    return " {} ".format(" ".join(re.findall(r"[^\W_]+", name.casefold())))


def _matching_names(printed: str, names: set[str]) -> set[str]:
    """Return the names that are printed in full, or else those that contain the printed text."""
    if printed in names:
        return {printed}
    contained = {name for name in names if name in printed}
    longest = {name for name in contained if not any(name in rival for rival in contained - {name})}
    return longest or {name for name in names if printed in name}


def _same_address(printed: re.Match[str], address: str) -> bool:
    """Compare PCI addresses. Programs may omit the domain or the function, or pad the fields."""
    if not (known := _PCI.fullmatch(address)):
        return False
    fields = ((match[1], match[2], match[3], match[4] or match[5]) for match in (printed, known))
    return all(int(a, 16) == int(b, 16) for a, b in zip(*fields, strict=True) if a and b)


def _is_twin(device: Device, other: Device) -> bool:
    """Tell whether `other` is a second card of this name, not this card under another driver."""
    comparable = (device["pci"] and other["pci"]) or device["platform"] == other["platform"]
    same_name = _padded_words(device["name"]) == _padded_words(other["name"])
    return bool(same_name and comparable and device["pci"] != other["pci"])
