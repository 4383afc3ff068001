"""What a worker is asked to do. A job reaches it as a JSON file."""

from typing import Literal, NotRequired, TypedDict

from provenbench.model.axes import Value
from provenbench.model.facts import DeviceIdentity
from provenbench.model.measurement import Failure

Parameters = dict[str, object]
"""Values for a workload's tunable attributes, by name."""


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


class JobCase(TypedDict):
    values: dict[str, Value]  # a Python workload's attributes, or a command's placeholders
    build_failure: Failure | None
    medians: list[list[float]]  # of each process measured so far, one for each main metric


class PythonCase(JobCase):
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


class BuildJob(TypedDict):
    words: list[str]
    folder: str
    timeout_s: float


Job = PythonJob | CommandJob
