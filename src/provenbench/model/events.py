"""What a worker reports, as lines of JSON. The key `event` tells the kinds apart.

An event is about the case that the latest `Proceed` order named.
"""

import json
from collections.abc import Sequence
from typing import Literal, NotRequired, TextIO, TypedDict

from provenbench.model.axes import Value
from provenbench.model.disturbance import Lost
from provenbench.model.facts import Device, Discovery
from provenbench.model.job import Parameters, Purpose
from provenbench.model.measurement import Background, Compiler, Counter, Failure, Outcome
from provenbench.model.profile import Profile
from provenbench.model.stacks import Named


class BackendOpened(TypedDict):
    event: Literal["backend"]
    backend: str


class Preloadable(TypedDict):
    """The case imported PyTorch as a new process would. Only its supervisor sees this."""

    event: Literal["preloadable"]
    file: str


class DeviceNamed(TypedDict):
    """The work runs on another device or driver than the target's OpenCL one."""

    event: Literal["device"]
    device: str | None  # None is the CPU
    driver: str
    pci: NotRequired[str]  # of the card that the judge chose


class StackSeen(TypedDict):
    """Compilers and libraries that the case was seen to use."""

    event: Literal["stack"]
    compilers: Named
    libraries: Named


class Used(TypedDict):
    event: Literal["use"]
    use: str  # see `model.facts`
    version: str | None


Access = Literal[
    "run",
    "read",
    "loaded",
    "examined",
    "followed",
    "updated",
    "appended",
    "written",
    "listed",
    "searched",
]
"""What a process did with a path.

`examined`: it asked about the file, or found it missing. `followed`: it entered the folder, or
asked where the path links to. `updated`: it opened it for reading and writing. `appended`: it
opened it for writing, and kept the content. `searched`: Python's `import` listed the folder.
`loaded`: the file was in its memory as code. This is known even where nothing can be traced.
"""


class Observed(TypedDict):
    """What a process and its descendants were seen to do."""

    event: Literal["observed"]
    accesses: list[tuple[Access, str]]  # with absolute paths, in the order of first occurrence
    gaps: list[str]  # why there may be more than was seen


class CandidatesListed(TypedDict):
    event: Literal["candidates"]
    candidates: list[Parameters]


class RanksSeen(TypedDict):
    """What the observed process of a case showed about its MPI ranks."""

    are_one_job: bool | None  # None if that could not be told
    cpus: int | None  # the fewest that the launcher let a rank use


class CommandRun(TypedDict):
    """A command exited with 0. The worker waits for the caller to check its output."""

    status: Literal["ok"]
    purpose: Purpose
    wall_ms: float
    cpu_ms: float
    lost: Lost
    instructions: NotRequired[tuple[int, Counter]]
    peak_memory_bytes: int | None
    truncated: bool  # whether the start of its output was dropped
    background: NotRequired[Background]
    ranks: NotRequired[RanksSeen]
    profile: NotRequired[Profile]
    energy_j: NotRequired[float]  # the caller adds it
    values: dict[str, Value]  # of its placeholders


class ReadMeter(TypedDict):
    """A command is about to start, or has just ended. A container hides the CPU's energy meter."""

    event: Literal["meter"]


class CommandRan(TypedDict):
    event: Literal["ran"]
    case: int
    folder: str  # holds `stdout`, `stderr` and `scratch`
    devices: list[Device]
    result: CommandRun | Failure
    kept: list[str]  # the files in `scratch` that the run wrote, and that `keep` matches


class Paused(TypedDict):
    """A measuring process has ended a turn, and waits for a `Proceed` order."""

    event: Literal["paused"]
    spent_s: float  # on sampling, so far
    calls: int  # whose times are known, so far
    turn_ms: float | None  # the median of the turn that it just took, unless that was disturbed


class Ended(TypedDict):
    """A process has finished its case."""

    event: Literal["ended"]
    outcome: Outcome


class Forked(TypedDict):
    """A measuring process was forked. Only the supervisor sees this event."""

    event: Literal["forked"]
    process: int
    parent: int


class Exited(TypedDict):
    """A measuring process and its descendants are gone. Only its supervisor sees this."""

    event: Literal["exited"]
    status: int  # as in `subprocess`: negative for a signal


class Fault(TypedDict):
    """The machine failed, not the workload. The job ends, and nothing more is stored."""

    event: Literal["fault"]
    reason: str


class BuildEnded(TypedDict):
    event: Literal["built"]
    failure: Failure | None
    test_failure: Failure | None
    interfered: bool  # whether being observed may have changed it, so that it must be redone
    compilers: list[Compiler]
    made_by: Named


class Judged(TypedDict):
    """What a judge found, for each of the candidates that a `Judge` order named."""

    event: Literal["judged"]
    outcomes: Sequence[Outcome]
    loaded: Sequence[list[str]]  # the code in the memory of each one's process, and of the judge


class Refused(TypedDict):
    """The environment lacks what the user asked for."""

    event: Literal["refused"]
    reason: str


_Finding = BackendOpened | Preloadable | DeviceNamed | StackSeen | Used | Observed
_Progress = Paused | Ended | Forked | Exited | Fault
ProcessEvent = _Finding | CandidatesListed | _Progress
Event = ProcessEvent | CommandRan | ReadMeter | BuildEnded | Discovery | Judged | Refused


def emit(event: Event, file: TextIO | None = None) -> None:
    """Write an event at once. Its tag comes first, which tells it from what drivers print."""
    print(json.dumps({"event": event["event"], **event}), file=file, flush=True)
