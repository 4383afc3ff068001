"""What a worker is asked to do. A job reaches it as a JSON file."""

from typing import Literal, NotRequired, TypedDict

from provenbench.model.axes import Value
from provenbench.model.facts import DeviceIdentity
from provenbench.model.judging import Task
from provenbench.model.measurement import Failure

Parameters = dict[str, object]
"""Values for a workload's tunable attributes, by name."""
Purpose = Literal["times", "memory", "instructions"]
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
    paired: NotRequired[bool]  # whether `compare --measure` or `bisect` decided when to stop


class OwnBuild(TypedDict):
    """A build, and the other copies of its files that must not be read in place of the build's."""

    folder: str
    tree: str  # the top of the build's repository; `folder` may be a part of it
    checkout: str | None  # the top of the user's, if the build holds one of its revisions
    named: list[str]  # the files and folders that its commands name, and a Python workload's file
    listed: list[str]  # those under `files`
    written_outside: dict[str, int]  # the files that the build left elsewhere, with their times


class JobCase(TypedDict):
    values: dict[str, Value]  # a Python workload's attributes, or a command's placeholders
    build_failure: Failure | None
    medians: list[list[float]]  # of each undisturbed process so far, one for each main metric
    own_build: NotRequired[OwnBuild]
    block: NotRequired[int]  # shared by comparators, which run next to each other


class PythonBuild(TypedDict):
    """The build that a user's Python workload measures."""

    folder: str
    python_path: list[str]  # absolute
    axes: list[str]  # those that choose the build, and so need no attribute


class PythonCase(JobCase):
    build: NotRequired[PythonBuild]
    judged: NotRequired[tuple[Task, str]]  # with the candidate
    tuned: Parameters
    library: str | None


class GroupJob(TypedDict):
    """What is common to the jobs that measure a group of cases."""

    study: str
    protocol: ResolvedProtocol
    selector: dict[str, str]
    device: DeviceIdentity | None  # as probed; each process checks that it finds the same
    gpu: str | None  # the PCI address of the card to watch for others' work
    file: NotRequired[str]  # the job's own path, added when it is written


class PythonJob(GroupJob):
    kind: Literal["python"]
    cases: list[PythonCase]
    source: dict[str, str]  # `class`, and `module` or `file`
    home: str
    datasets: dict[str, str]
    memory_limit_bytes: int | None
    observed: bool  # whether the warm-up process's system calls are observed
    listing_candidates: bool  # list each case's parameters to tune, and measure nothing


class CommandJob(GroupJob):
    kind: Literal["command"]
    cases: list[JobCase]
    command: list[str]
    cwd: str | None  # an absolute path, in place of a new scratch folder
    stdin: str | None
    prepare: list[str] | None
    locale: dict[str, str]  # the locale variables that the target's `env` sets
    check_commands: list[list[str]]
    checked_files: list[str]
    device_placeholders: list[str]  # those that the command, its checks or its metrics use
    cpu_name: str
    runs: list[Purpose]  # each process is a run for each of these


class BuildJob(TypedDict):
    words: list[str]
    folder: str
    timeout_s: float
    observed: bool  # whether its system calls are observed
    own_build: NotRequired[OwnBuild]


class Order(TypedDict):
    """Tells a directed supervisor to start a process of a case, or to give it its next turn."""

    case: int
    round: int  # 0 is the warm-up
    cpu: int  # which of the usable CPUs to start on, modulo their number
    progress: float  # how much of the round is done, from 0 to 1


ORDERS = "orders"
"""The named pipe, beside the job's file, that carries them."""

Job = PythonJob | CommandJob
