"""An explanation in words: the cause first, then the table of functions or kernels."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.points import grouped
from provenbench.analysis.profiles.changes import LEAST_SHARE, Change
from provenbench.analysis.profiles.explanation import MOST_CAUSES, Explanation
from provenbench.analysis.profiles.frames import IDLE, IN_KERNEL, WAITING, Frame
from provenbench.model.numerals import counted, rounded
from provenbench.model.profile import Activity
from provenbench.report.text.context import claims
from provenbench.report.text.displays import Display
from provenbench.report.text.wording import duration
from provenbench.study.cases import with_short_hashes

NUMERIC = (
    *("A", "B", "change", "95% interval", "B/A", "time", "instructions", "share", "calls"),
    *("registers", "shared memory", "idle before"),
)
_TERMINAL_ROWS, _NAME_CHARACTERS = 10, 64
_SUBJECTS = {IDLE: "the device's idling", WAITING: "waiting", IN_KERNEL: "the operating system"}
_OPERATION = re.compile(r"\b(?!gpu_kernel)\w*(?:Functor|Ops\b|_functor|_kernel|_scalar|gemm)\w*")
_PARALLEL = 1.1
"""A program whose CPU time is this many times its wall time is told to run in parallel."""


def display_of(found: Explanation) -> Display:
    said = f"{title_of(found)}: {answer(found)}"
    if not found.rounds:
        return Display({}, NUMERIC, [], said, [])
    columns = columns_of(found, _TERMINAL_ROWS)
    return Display(columns, NUMERIC, list(remarks(found)), said, list(details(found)))


def title_of(found: Explanation) -> str:
    targets = " and ".join(dict.fromkeys(side.record.target for side in found.sides))
    return with_short_hashes(" ".join(filter(None, (found.workload, found.case, "on", targets))))


def answer(found: Explanation) -> str:
    """Say in one sentence what makes the difference, or with one side what takes the time."""
    if found.failed:
        return " ".join(
            f"{side.name} has no profile: {side.record.status}: {side.record.reason}."
            for side in found.failed
        )
    if not found.rounds:
        return "There is no profile: the case took no time that could be measured."
    sentence = _cause(found) if found.is_comparison else _largest(found)
    return sentence[0].upper() + sentence[1:]


def _largest(found: Explanation) -> str:
    (frame, cost), whole = next(iter(found.own_costs.items())), found.total.a
    verb = "executes" if found.unit == "instructions" else "takes"
    amounts = f"{amount(found, cost.a)} of {amount(found, whole)}"
    return f"{_subject(frame)} {verb} the largest share, {cost.a / whole:.0%}: {amounts}."


def _cause(found: Explanation) -> str:
    causes, total = found.causes, found.total
    share = found.share_of_difference(causes) if causes else 0
    clauses, kind = _clauses(found, causes), "kernel" if found.is_on_device else "function"
    if causes and not total.is_sure:
        part = abs(sum(found.own_costs[frame].amount for frame in causes)) / total.a
        return f"{clauses}, a change of {part:.0%} of A's whole {_quantity(found)}."
    if causes and not found.is_spread:
        joint = ", which accounts" if causes[1:] else ", and accounts"
        return (
            f"{clauses}{joint} for {f'{share:.0%}' if share < 1.005 else 'all'} of the difference."
        )
    if total.is_sure and (causes or found.enclosing):
        where = f"is spread over many {kind}s"
        if found.enclosing:
            where = f"lies in {_subject(found.enclosing)} and the functions that it calls"
        rest = f"; {clauses}, which is {share:.0%} of it" if causes else ""
        return f"the difference {where}{rest}."
    if total.is_sure:
        return f"the sides differ, but no one {kind}'s change stands out from the noise."
    if found.sure:
        shifts = _clauses(found, list(found.sure))
        return f"no cause is named, since the whole does not surely change; {shifts}."
    return "no cause is named: nothing differs by more than the noise."


def _clauses(found: Explanation, frames: Sequence[Frame]) -> str:
    """Say what some functions do in B. Those that take each other's place come in one clause."""
    removed, added = found.exchanged
    if not (removed and added and {*removed, *added} <= {*frames}):
        clauses = [f"{_subject(f)} {_what_it_does(found, f)}" for f in frames[:MOST_CAUSES]]
        return listed(clauses or [""])

    def named(frames: list[Frame]) -> str:
        names = list(map(_subject, frames))
        names[MOST_CAUSES:] = [f"{len(names) - MOST_CAUSES} more"] * (len(names) > MOST_CAUSES)
        cost = sum(abs(found.own_costs[frame].amount) for frame in frames)
        return f"{listed(names)} ({amount(found, cost)})"

    return f"B runs {named(added)} in place of {named(removed)}"


def _what_it_does(found: Explanation, frame: Frame) -> str:
    change, is_count = found.own_costs[frame], found.unit == "instructions"
    if not change.a or not change.b:
        return f"appears only in {'A' if change.a else 'B'} ({amount(found, change.a + change.b)})"
    ratio = rounded(change.b / change.a, 2 if abs(math.log(change.b / change.a)) > 0.4 else 3)
    return f"executes {ratio}× as many instructions" if is_count else f"takes {ratio}× as long"


def _subject(frame: Frame) -> str:
    if frame.is_unnamed:
        return frame.name[1:-1]
    return _SUBJECTS.get(frame) or f"`{short_name(frame.name)}`"


def details(found: Explanation) -> Iterator[str]:
    """Yield what supports the answer: the callers, the whole, and what bounds each side."""
    first_causes = found.causes[:MOST_CAUSES]
    for caller, causes in grouped(first_causes, found.caller_of).items():
        if caller:
            changed = listed(list(map(_subject, causes)))
            yield f"The change in {changed} is mostly in calls from {_subject(caller)}."
    for cause in first_causes:
        counts = found.calls(0, cause), found.calls(1, cause)
        if all(counts) and counts[0] != counts[1]:
            yield f"{_subject(cause)} runs {counts[1]:,} times in B, and {counts[0]:,} in A."
    total, wall = found.total, found.wall
    if found.is_comparison:
        names = [with_short_hashes(side.name) for side in found.sides]
        yield (
            f"B ({names[1]}) takes {amount(found, total.b)} against {amount(found, total.a)} for A "
            f"({names[0]}), a change of {_percent(total.amount / total.a)}{_interval_of(total)}."
        )
    if _is_parallel(found):
        busy = [
            f"{rounded(cpu / ms, 2)}" for cpu, ms in zip(total[:2], wall[:2], strict=True) if ms
        ]
        times = " and ".join(duration(ms) for ms in wall[:2] if ms)
        yield (
            f"These times add up work that ran in parallel. The wall time is {times}, with "
            f"{' and '.join(busy)} running at once on average."
        )
    yield from _bounds(found)


def _bounds(found: Explanation) -> Iterator[str]:
    for number, letter in enumerate("AB" if found.is_comparison else ["It"]):
        if not (bound := found.bound(number)):
            continue
        reach = ""
        if share := bound.share:
            unit, ceiling = share.ceiling.row.throughput_unit, share.ceiling.ceiling
            reach = (
                f"its {rounded(share.rate)} {unit} are {share.share:.0%} of the `{ceiling}` ceiling"
            )
        if bound.by == "launches":
            reach = "it takes under twice as long as an empty launch"
            if bound.idle_share:
                reach = f"the device is idle for {bound.idle_share:.0%} of a call"
        yield f"{letter} is bound by {bound.by or 'none of the ceilings'}: {reach}."
    followed, others = found.ceilings_followed()
    if followed and others:
        yield f"The two targets' ratio matches that of their `{'` and `'.join(followed)}` ceiling."
    for point in found.points:
        is_counted = point.record.about.get("flops") or point.record.about.get("bytes")
        if is_counted and point.record.provenance.get("device") and not found.ceilings:
            yield "Run a `probes` workload here to see whether arithmetic or bandwidth bounds it."
            return


def remarks(found: Explanation) -> Iterator[str]:
    """Yield the method, and the device with its driver and the date."""
    count = counted(len(found.rounds), "pair") + " of processes"
    count = count if found.is_comparison else f"{len(found.rounds):,} processes"
    is_checked = all(side.record.status == "ok" for side in found.sides)
    checked = "every answer was checked" if is_checked else "the answers were not verified"
    yield f"{found.method[0].upper()}{found.method[1:]}, in {count}; {checked}."
    if not found.is_on_device:
        yield "A function's figure leaves out the functions that it calls."
    if any(p.get("has_set_up") for side in found.sides for p in side.profiles.values()):
        yield "The suite has no symbols that mark its benchmark, so its set-up has a share too."
    unnamed = (c for frame, c in found.own_costs.items() if frame.is_unnamed)
    if sum(max(change[:2]) for change in unnamed) > 0.2 * max(found.total[:2]):
        if found.sides[0].profiler == "py-spy":
            yield "py-spy could not name some native code. `explain --profiler perf` may name it."
        else:
            yield "Unnamed code has no symbols: do not strip it, or install its debug symbols."
    yield from claims(point.row for point in found.points)


def columns_of(found: Explanation, most_rows: int) -> dict[str, list[str]]:
    """Return the table's cells by column, for the first rows and without empty columns."""
    shown = itertools.islice(found.own_costs.items(), most_rows)
    rows = [_cells(found, frame, change) for frame, change in shown]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    return {name: cells for name, cells in columns.items() if any(cells)}


def _cells(found: Explanation, frame: Frame, change: Change) -> dict[str, str]:
    sides, whole = range(len(found.sides)), max(found.total[:2])
    heading = "kernel or copy" if found.is_on_device else "function"
    cells = {heading: short_name(frame.name), "file": frame.file}

    def cost(value: float, sign: str = "") -> str:
        # A kernel's time is precise however small it is, and a sampled function's is not.
        is_traced = found.is_on_device and max(change[:2])
        return _in_scale(found, value, max(change[:2]) if is_traced else whole, sign)

    if found.is_comparison:
        cells |= {"A": cost(change.a), "B": cost(change.b), "change": cost(change.amount, "+")}
        ends = (cost(end, "+").partition(" ")[0] for end in change[2:4] if end is not None)
        cells["95% interval"] = " to ".join(ends)
        cells["B/A"] = rounded(change.b / change.a) if change.a and change.b else ""
        cells["verdict"] = state_of(change) + (", a cause" if frame in found.causes else "")
    else:
        cells["instructions" if found.unit == "instructions" else "time"] = cost(change.a)
        cells["share"] = f"{change.a / whole:.1%}"
    counts = (found.calls(side, frame) for side in sides)
    cells["calls"] = _by_side([f"{count:,}" if count else "" for count in counts])
    launches = [_launch_cells(found.launches[side].get(frame)) for side in sides]
    cells |= {name: _by_side([launch[name] for launch in launches]) for name in launches[0]}
    gaps = (found.gap_ms(side, frame) for side in sides)
    cells["idle before"] = _by_side([duration(ms) if ms else "" for ms in gaps])
    return cells


def state_of(change: Change) -> str:
    """Word a change: `slower`, `faster`, `added`, `removed`, or nothing within the noise."""
    if not change.is_sure:
        return ""
    if change.a and change.b:
        return "slower" if change.amount > 0 else "faster"
    return "removed" if change.a else "added"


def _launch_cells(launch: Activity | None) -> dict[str, str]:
    facts = launch or Activity(kind="copy", name="", stream=0, start_ns=0, end_ns=0)
    shapes = ("×".join(map(str, _significant(facts.get(n, [])))) for n in ("grid", "block"))  # type: ignore[arg-type]
    size = f"{facts['bytes']:,} B" if "bytes" in facts else ""
    shared = f"{facts['shared_bytes']:,} B" if facts.get("shared_bytes") else ""
    launched = " by ".join(filter(None, shapes)) or size
    return {
        "launch": launched,
        "registers": str(facts.get("registers", "")),
        "shared memory": shared,
    }


def _significant(shape: list[int]) -> list[int]:
    """Drop the dimensions of 1 at the end of a launch's shape."""
    return _significant(shape[:-1]) if shape[1:] and shape[-1] == 1 else shape


def _by_side(cells: list[str]) -> str:
    return " → ".join(dict.fromkeys(filter(None, cells)))


def amount(found: Explanation, cost: float) -> str:
    return f"{cost:,.0f} instructions" if found.unit == "instructions" else duration(cost)


def _in_scale(found: Explanation, cost: float, whole: float, sign: str) -> str:
    """Format a cost in the unit and with the decimals that suit the whole."""
    if found.unit == "instructions":
        return f"{cost:{sign},.0f}"
    factor, unit = (1e3, "µs") if whole < 1 else (1, "ms") if whole < 1e4 else (1e-3, "s")
    decimals = max(0, 1 - math.floor(math.log10(LEAST_SHARE * whole * factor)))
    return f"{cost * factor:{sign},.{decimals}f} {unit}"


def _percent(share: float) -> str:
    return f"{share:+.1%}"


def _interval_of(total: Change) -> str:
    if total.low is None or total.high is None:
        return ""
    return f" (95% interval {_percent(total.low / total.a)} to {_percent(total.high / total.a)})"


def _is_parallel(found: Explanation) -> bool:
    pairs = zip(found.total[:2], found.wall[:2], strict=True)
    return found.unit == "ms" and any(0 < _PARALLEL * wall < cost for cost, wall in pairs)


def _quantity(found: Explanation) -> str:
    return "count" if found.unit == "instructions" else "time"


def short_name(name: str) -> str:
    """Shorten a long C++ or Rust name for display. A template keeps the name of its operation."""
    if len(name) <= _NAME_CHARACTERS:
        return name.removeprefix("void ")
    plain = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    base, count = plain, 1
    while count:
        base, count = re.subn(r"(?<=\S)(<[^<>]*>|\([^()]*\))", "", base)
    base = "::".join(base.split("::")[-2:]).removeprefix("native::") or plain
    operations = (word for word in _OPERATION.findall(plain) if word not in base)
    short = f"{base}<{operation}>" if (operation := next(operations, None)) else base
    return short if len(short) <= _NAME_CHARACTERS else f"{short[: _NAME_CHARACTERS - 1]}…"
