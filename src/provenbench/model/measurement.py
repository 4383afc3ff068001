"""What one process finds out about one case: a measurement, or a failure.

These are JSON on their way from the worker. docs/records.md explains each stored key.
"""

from typing import Literal, NotRequired, Required, TypedDict

from provenbench.model.axes import Value
from provenbench.model.checkup import Checked
from provenbench.model.disturbance import Lost
from provenbench.model.facts import Device
from provenbench.model.profile import Profile
from provenbench.model.stacks import Named

FailureStatus = Literal["wrong", "crashed", "timeout", "skipped"]
Status = Literal["ok", "unverified", FailureStatus]
CacheState = Literal["fits", "partly", "exceeds", "cold", "unknown"]
Background = Literal["waited for", "killed"]
"""What became of the processes that a program left running when it exited."""
Counter = Literal["hardware", "valgrind"]
"""What counts a program's instructions. The two do not give the same number."""
DEVICE_TURNS = "device time"
"""The key of the device's clock in a measurement's `turns`."""

NOT_HELD = "not held"
"""The detail `device_clock` of a row whose device time may include some of the host's."""
TOO_LONG_TO_COMPARE = "too long"
"""Stands in `stdout_sha256` for an output of which only the end was kept."""
LOWERED_CLOCK = "it was timed under a lowered GPU clock, which did not recover"
SHORT_ROUNDS = (
    "its `processes` are short rounds within one process, so its interval does not cover what "
    "differs from one process to the next"
)


class Compiler(TypedDict):
    name: str
    version: str
    flags: list[str]  # one text for each distinct call


class BuildSummary(TypedDict):
    """What a workload's build step ran."""

    command: list[str]
    commit: str | None
    subject: NotRequired[str]
    depth: NotRequired[int]  # how many first-parent commits lead to it; absent in a shallow clone
    compilers: list[Compiler]  # each that was called by its name, for whatever purpose
    made_by: NotRequired[Named]  # those that compiled a source
    # The files that the build or the case touched, relative to the build's folder. `NAME/` is a
    # folder that was touched, and `NAME/*` one that was listed.
    # It is absent where they were not all seen, or are too many to list.
    files_used: NotRequired[list[str]]


class KernelBuild(TypedDict):
    file: str | None
    options: list[str]


class KernelLaunch(TypedDict):
    kernel: str
    items: list[int] | None
    group: list[int] | None


class Side(TypedDict):
    """A result's place in the table of `time`, `bench` or `judge`, among those of its session."""

    name: str
    position: int
    clock: Literal["wall", "device"] | None  # the one that the user chose to decide
    withheld: NotRequired[str]  # why the sides get no verdict


class Description(TypedDict, total=False):
    """What a case computed, and how. It is a record's `about`, where a tuple becomes a list."""

    flops: float | None  # these three count one call
    bytes: float | None
    operations: float | None
    work: tuple[float, str]  # of a stateful run: the amount and its unit
    operands: dict[str, list[int] | list[str]]
    types: list[str]
    reference: str | None  # a digest of what the answers were checked against
    bounds: dict[str, float]
    least_ms: float  # of a judged call: the least time that its operations and bytes allow
    cache: CacheState
    checked_on: Literal["host", "device"]
    method: str  # how the time was read, if not by the harness's clock around a call
    columns: dict[str, float]
    details: dict[str, Value]
    part_details: dict[str, dict[str, Value]]
    notes: list[str]
    builds: list[KernelBuild]
    launches: list[KernelLaunch]
    adapter: Device
    compiled_by: Named  # a judged candidate's kernels; the record has it as `compilers`
    POCL_AFFINITY: str | None
    command: list[str]
    # Of a command with no check: a keyed digest of each distinct output that its runs printed.
    # The digests can be compared between the cases of one workload that share a `session`.
    stdout_sha256: list[str]
    unobserved: list[str]  # why it may depend on more than its `uses`
    kept: list[str]  # the files that `keep` matched, which are in `results/kept/ID`
    unread: dict[str, str]  # for each metric that could not be read beside the others, why not
    inputs_unknown: bool  # neither observed nor listed under `files`, so each sweep measures again
    transient: bool  # see `Failure`
    build: BuildSummary | None
    side: Side
    checked: Checked  # of a case of `checkup`
    total: tuple[str, int]  # an axis whose cases are summed, and how many there are
    sums: list[str]  # in such a sum, which is never stored: the ids of its records


class Measurement(TypedDict, total=False):
    """One case in one process. `records.record.Process` stores it."""

    samples: Required[dict[str, list[float]]]  # by metric, in the order taken
    device_ms: list[float]
    setup_ms: float
    first_call_ms: float
    error_over_bound: float | None
    peak_memory_bytes: int | None
    retaken: int  # samples that were dropped for a lowered GPU clock
    lowered_clock: bool  # whether some had to be kept
    calls: int  # as in a record's process
    mean_over_median: float
    lost: Lost
    turns: dict[str, list[float | None]]  # as in a record's process
    rounds: list["Measurement"]  # the samples again, by short round, where a case has them
    seed: int
    energy_j: float | None  # of one call; only a GPU case's first process measures it
    profile: Profile  # of a process of `explain`, and never stored
    about: Description


class Success(TypedDict):
    status: Literal["ok"]
    measurement: Measurement


class Failure(TypedDict):
    """Why a case has no measurement. It ends the case, and becomes its record's status."""

    status: FailureStatus
    reason: str
    log: NotRequired[str]
    details: NotRequired[dict[str, Value]]
    transient: NotRequired[bool]  # the key does not explain it, so the next sweep tries again


Outcome = Success | Failure
