"""What a worker is asked to do: the job that it starts with, and the orders that follow."""

import os
import sys
from typing import Literal, NamedTuple, NotRequired, TypedDict

from provenbench.model.axes import Value
from provenbench.model.facts import DeviceIdentity
from provenbench.model.judging import Submitted, Task
from provenbench.model.measurement import Counter, Failure, Outcome
from provenbench.model.profile import Profiling
from provenbench.model.suites import Invocation

Parameters = dict[str, object]
"""Values for a workload's tunable attributes, by name."""
Purpose = Literal["times", "memory", "instructions", "energy"]
"""What a run of a command is for. Watching its memory, or counting, would change its times."""


class ProcessCounts(TypedDict):
    min: int
    max: int


class ResolvedProtocol(TypedDict):
    """How a case is measured: the config's `protocol`, with every default filled in."""

    processes: ProcessCounts
    noise: float
    seconds: float
    timeout: float
    rehearse: bool  # whether an untimed warm-up call comes before each short timed call
    cache: Literal["warm", "cold"]
    disturbance: float  # the share of its time that a process may lose to other work
    energy: NotRequired[Literal[False]]  # present only if a GPU case's energy is not measured
    paired: NotRequired[bool]  # whether measuring stopped once a verdict was settled
    short_rounds: NotRequired[bool]  # whether short rounds in one process stand in for processes


LOAD_ROUNDS = 12
"""A sustained load is timed in so many short rounds. Its result rests on at least half of them."""


class OwnBuild(TypedDict):
    """A build, and the other copies of its files that must not be read in place of the build's."""

    folder: str
    tree: str  # the top of the build's repository; `folder` may be a part of it
    checkout: str | None  # the top of the user's, if the build holds one of its revisions
    named: list[str]  # the files and folders that its commands name, and a Python workload's file
    listed: list[str]  # those under `files`
    written_outside: dict[str, int]  # the files that the build left elsewhere, with their times


class Ranks(TypedDict):
    """The MPI ranks of one case."""

    count: int
    nodes: int  # how many nodes run a rank
    per_node: int  # on the fullest node
    cpus_per_rank: int
    is_oversubscribed: bool


class Container(TypedDict):
    """How to start a program in an Apptainer container, from a supervisor that is outside."""

    words: list[str]  # they end in `env`, which takes options and variables before the program
    worker: list[str]  # these start a worker module inside
    variables: dict[str, str]
    outer_variables: dict[str, str]  # for Apptainer itself


class Allocation(TypedDict):
    """The Slurm job over whose nodes the ranks are spread."""

    srun: str  # its path
    variables: dict[str, str]  # those with which Slurm's programs find the job
    cpus_per_node: int  # as Slurm counts them
    container: Container | None


class JobCase(TypedDict):
    values: dict[str, Value]  # a Python workload's attributes, or a command's placeholders
    build_failure: Failure | None
    own_build: NotRequired[OwnBuild]
    variables: dict[str, str]  # the workload's `env`, filled in
    ranks: NotRequired[Ranks]


class PythonBuild(TypedDict):
    """The build that a user's Python workload measures."""

    folder: str
    python_path: list[str]  # absolute
    axes: list[str]  # those that choose the build, and so need no attribute


class PythonCase(JobCase):
    build: NotRequired[PythonBuild]
    judged: NotRequired[tuple[Task, str]]  # with the candidate
    variable_axes: list[str]  # those that `env` names, which need no attribute
    tuned: Parameters
    library: str | None


class GroupJob(TypedDict):
    """What is common to the jobs that measure a group of cases."""

    study: str
    protocol: ResolvedProtocol
    selector: dict[str, str]
    device: DeviceIdentity | None  # as probed; each process checks that it finds the same
    file: NotRequired[str]  # the job's own path, added when it is written


class PythonJob(GroupJob):
    kind: Literal["python"]
    cases: list[PythonCase]
    source: dict[str, str]  # `class`, and `module` or `file`
    home: str
    datasets: dict[str, str]
    memory_limit_bytes: int | None
    observed: bool  # whether the warm-up process's system calls are observed
    measures_energy: bool  # whether a case's first process does, if it runs on an NVIDIA card
    listing_candidates: bool  # list each case's parameters to tune, and measure nothing


class CommandJob(GroupJob):
    kind: Literal["command"]
    cases: list[JobCase]
    command: list[str]
    cwd: str | None  # an absolute path, with placeholders, in place of a new scratch folder
    stdin: str | None
    prepare: list[str] | None
    locale: dict[str, str]  # the locale variables that the target's `env` sets
    check_commands: list[list[str]]
    checked_files: list[str]
    kept_patterns: list[str]
    device_placeholders: list[str]  # those that the command, its checks or its metrics use
    cpu_name: str
    runs: list[Purpose]  # each process is a run for each of these
    limits_output: bool  # whether a command is ended once its output is too long to check
    allocation: Allocation | None  # without one, `mpiexec` starts any ranks


class BuildJob(TypedDict):
    words: list[str]  # empty if the build only copies its source
    test: list[str]
    test_python_path: list[str]
    folder: str
    timeout_s: float
    observed: bool  # whether its system calls are observed
    own_build: NotRequired[OwnBuild]


Job = PythonJob | CommandJob


class Start(TypedDict):
    """Start a new process of a case. The supervisor does not reply."""

    order: Literal["start"]
    case: int  # an index into the job's cases
    round: int  # differs from one round to the next
    is_first: bool  # a case's first process is observed, and gets every trial of the gate
    takes_turns: bool
    shares_server: bool  # whether the process may be forked from an earlier round's fork server
    cpu: int | None  # which of the usable CPUs to start on, modulo their number
    invocation: NotRequired[Invocation]  # of a suite, in place of the job's command
    profiling: NotRequired[Profiling]


class Proceed(TypedDict):
    """Let a case's process run. The reply is a `Paused` or an `Ended` event."""

    order: Literal["proceed"]
    case: int
    cpu: int | None
    is_last_turn: bool


class Checked(TypedDict):
    """The caller's reply to a `CommandRan` event."""

    order: Literal["checked"]
    outcome: Outcome


class Metered(TypedDict):
    """The caller's reply to a `ReadMeter` event."""

    order: Literal["metered"]


class ObserveAgain(TypedDict):
    """Observe one more process of a command that keeps state. The reply is an `Observed` event."""

    order: Literal["observe"]
    case: int


class Judge(TypedDict):
    """Judge some candidates together, in new processes. The reply is a `Judged` event."""

    order: Literal["judge"]
    task: Task
    candidates: list[Submitted]
    ahead: list[Submitted]  # those of the next orders, which may be built beside these
    needs_new_judge: bool  # with new inputs, buffers and baselines' processes


Order = Start | Proceed | Checked | Metered | ObserveAgain | Judge
ORDERS = "orders"
"""The name of the pipe, beside the job's file, that carries the orders as lines of JSON."""
CONTAINER_PREFIX = "/opt/env"
"""Where a container has its environment's conda packages."""
HOST_IS_UNPINNED = "PROVENBENCH_PREFIX"
"""The variable that tells a worker that it can see the host's software, but must not use any."""


def runs_pinned() -> bool:
    """Tell a worker whether it runs in a pinned environment, and not on `host`."""
    return HOST_IS_UNPINNED in os.environ or sys.prefix == CONTAINER_PREFIX


class NamedMetric(NamedTuple):
    """A built-in metric of a command."""

    unit: str  # as measured
    shown_in: str  # the default unit in the tables
    method: str
    purpose: Purpose
    is_steady: bool = True
    """Whether other work on the machine hardly changes it."""


NAMED = {
    "cpu-time": NamedMetric("ms", "ms", "CPU time of the process and its children", "times"),
    "peak-memory": NamedMetric("B", "MiB", "peak resident size of the largest process", "memory"),
    "instructions": NamedMetric("instructions", "instructions", "instructions", "instructions"),
    "energy": NamedMetric("J", "J", "energy of the CPU packages, by RAPL", "energy", False),
}
COUNTED: dict[Counter, str] = {
    "hardware": "instructions, by hardware counters",
    "valgrind": "instructions, by Valgrind",
}
"""The `method` of an instruction count, by counter. Two counters' results are not comparable."""

STEADY_METHODS = frozenset(
    (*(metric.method for metric in NAMED.values() if metric.is_steady), *COUNTED.values())
)
