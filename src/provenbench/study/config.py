"""The pydantic models of `config/config.yaml`, and its JSON Schema for editors."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self, cast

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from provenbench.model.disturbance import TOLERATED
from provenbench.model.job import LOAD_ROUNDS, ResolvedProtocol
from provenbench.model.placeholders import fill, names_in
from provenbench.model.shell_scripts import marking_scripts
from provenbench.model.suites import BENCHMARK_AXIS, SUITE_UNITS
from provenbench.study.commands import Build, Checks, KeptPattern, Metrics, Pattern, Sha256, Words
from provenbench.study.document import Name, OneOrMore, Section, Text, choice, mistake
from provenbench.study.figures import Figures
from provenbench.study.scaling import Scaling
from provenbench.workloads import JUDGING, SHIPPED, declaration_of


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise mistake("not the name of an environment variable")
    return text


def _variable_value(text: str) -> str:
    if "\0" in text:
        raise mistake("an environment variable cannot hold a null character")
    return text


Variables = dict[
    Annotated[str, AfterValidator(_variable)],
    Annotated[str, BeforeValidator(lambda value: value or ""), AfterValidator(_variable_value)],
]


class Selector(Section):
    """The device to use, by parts of names in any letter case. An index would not be stable."""

    platform: Text | None = None
    vendor: Text | None = None
    type: Annotated[str, choice("cpu", "gpu", "accelerator")] | None = None
    name: Text | None = None
    exact_name: Text | None = None
    pci: Text | None = None


class Require(Section):
    """Shell-style patterns that the device's facts must match."""

    driver: Text | None = None
    compiler: Text | None = None
    opencl_version: Text | None = None


class Slurm(Section):
    """Where on a cluster the target's jobs run."""

    partition: Text | None = None
    constraint: Text | None = None
    gpus: Annotated[str, Field(pattern=r"^([\w.-]+:)?[1-9]\d*$")] | None = None
    """A count, or `MODEL:COUNT`."""
    account: Text | None = None
    node: Text | None = None
    """The node to run on. A list, or a range such as `gpu[01-16]`, makes a target for each node."""
    nodes: Annotated[int, Field(ge=1, le=100_000)] = 1
    """How many whole nodes each job gets. A workload's `ranks` are spread over them."""
    minutes: Annotated[int, Field(ge=1)] | None = None
    """The time limit of each job, for this target's share of it. Default: the partition's."""

    @model_validator(mode="after")
    def _one_way_to_choose_nodes(self) -> Self:
        if self.node and self.nodes > 1:
            raise mistake("`node` names the one node of each job, so `nodes` must be 1", "nodes")
        return self


class Target(Section):
    """An environment and a device to run workloads on."""

    environment: Name = "host"
    runtime: Annotated[str, choice("auto", "docker", "apptainer", "prefix")] = "auto"
    device: Selector | None = None
    require: Require = Field(default_factory=Require)
    optional: bool = False
    price: Annotated[float, Field(gt=0)] | None = None
    watts: Annotated[float, Field(gt=0)] | None = None
    env: Variables = Field(default_factory=dict)
    slurm: Slurm | None = None

    @property
    def selector(self) -> dict[str, str] | None:
        return self.device.model_dump(exclude_none=True) if self.device else None

    @property
    def nodes(self) -> int:
        return self.slurm.nodes if self.slurm else 1

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.device is None and self.require.model_fields_set:
            raise mistake("there is no `device` to require anything of", "require")
        if self.environment == "host" and self.runtime != "auto":
            raise mistake("`host` is this machine itself, and takes no runtime", "runtime")
        return self


class ThisMachine(Target):
    """The default target: `host`, with the best device that the probe finds."""


class Processes(Section):
    """How many fresh processes are recorded for each case."""

    min: Annotated[int, Field(ge=1, le=1000)] = 6
    max: Annotated[int, Field(ge=1, le=1000)] = 15

    @model_validator(mode="before")
    @classmethod
    def _from_one_number(cls, given: Any) -> Any:
        return {"min": given, "max": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if {"min", "max"} <= self.model_fields_set and self.min > self.max:
            raise mistake(f"`min` is {self.min}, above `max`, which is {self.max}", "min")
        return self


class Protocol(Section):
    """How cases are measured."""

    processes: Processes = Field(default_factory=Processes)
    noise: Annotated[float, Field(ge=0)] = 0.025
    seconds: Annotated[float, Field(ge=0, le=86_400)] = 0.2
    timeout: Annotated[float, Field(gt=0, le=1e7)] = 300.0
    rehearse: bool = True
    cache: Annotated[str, choice("warm", "cold")] = "warm"
    disturbance: Annotated[float, Field(ge=0, le=1)] = TOLERATED
    """The share of its time that a process may lose to other work. With 1, none is discarded."""
    energy: bool = True
    """Whether the energy of a call is measured, for a Python workload on an NVIDIA card."""


def resolved_protocol(*layers: Protocol) -> ResolvedProtocol:
    """Merge protocols, later ones winning. If `min` then exceeds `max`, the later one sets both."""
    protocol = Protocol().model_dump()
    for layer in layers:
        stated = layer.model_dump(exclude_unset=True)
        limits = stated.pop("processes", {})
        protocol |= stated
        counts = protocol["processes"] | limits
        if counts["min"] > counts["max"]:
            counts = dict.fromkeys(counts, *limits.values())
        protocol["processes"] = counts
    if protocol["energy"]:
        del protocol["energy"]  # the default is no part of the key
    return cast(ResolvedProtocol, protocol)


def protocol_of_load(merged: ResolvedProtocol, own: Protocol, default_s: float) -> ResolvedProtocol:
    """Return the protocol of a sustained load, whose rounds in one process stand in for processes.

    The study's times are meant for short samples, so only those that the workload sets count.
    """
    seconds, grace_s = (
        getattr(own, name) if name in own.model_fields_set else float(default_s)
        for name in ("seconds", "timeout")
    )
    default = resolved_protocol()
    default["processes"] = {"min": LOAD_ROUNDS // 2, "max": LOAD_ROUNDS // 2}
    default |= {"seconds": seconds, "timeout": seconds + grace_s, "short_rounds": True}
    return default | {"disturbance": merged["disturbance"]}


_COMMAND_KEYS = (
    *("metric", "metrics", "check", "confirm_device", "cwd", "stdin", "prepare", "servers"),
    *("suite", "ranks", "keep"),
)


def _short_suite_name(given: object) -> object:
    return "gbench" if re.fullmatch("google.?benchmark", str(given), re.I) else given


class WorkloadEntry(Section):
    """A Python workload (`uses`) or a program (`command`), with its axes."""

    uses: Text | None = None
    command: Words | None = None
    suite: Annotated[str, choice(*SUITE_UNITS), BeforeValidator(_short_suite_name)] | None = None
    """The library that the command's benchmarks are written with. Each benchmark is a case."""
    ranks: Text | None = None
    """How many MPI ranks run the command: a number, or an axis as in `"{ranks}"`."""
    env: Variables = Field(default_factory=dict)
    """Environment variables for the workload's processes. Their values may hold axes."""
    cwd: Text | None = None
    """The folder in which a command runs. Default: an empty one, or a suite's `{build}`."""
    stdin: Text | None = None
    prepare: Words | None = None
    servers: bool = False
    """Whether the processes that a command leaves running are servers, whose work is not timed."""
    keep: OneOrMore[KeptPattern] = Field(default_factory=list)
    """Patterns for the files of a command's last process that are kept with its record."""
    metric: Metrics | None = None
    metrics: Metrics | None = None
    check: Checks | None = None
    confirm_device: Pattern | None = None
    build: Build | None = None
    library: Text | None = None
    problem: Text | None = None
    """For `torch-model`: a problem's file, or a folder of them."""
    set: dict[Name, str | list[str]] = Field(default_factory=dict)
    """New values for the problem's constants."""
    data: OneOrMore[Name] = Field(default_factory=list)
    axes: dict[Name, Annotated[OneOrMore[str], Field(min_length=1)]] = Field(default_factory=dict)
    cases: Annotated[list[dict[Name, str]], Field(min_length=1)] | None = None
    targets: Annotated[OneOrMore[Name], Field(min_length=1)] | None = None
    files: OneOrMore[Text] = Field(default_factory=list)
    protocol: Protocol = Field(default_factory=Protocol)
    figures: Figures = Field(default_factory=list)
    scaling: Scaling | None = None

    @property
    def settings(self) -> dict[str, str]:
        """The values under `set`, with each list written as a Python tuple."""
        return {
            name: value if isinstance(value, str) else f"({''.join(f'{v},' for v in value)})"
            for name, value in self.set.items()
        }

    def variables(self, values: Mapping[str, object]) -> dict[str, str]:
        """Return `env` with its placeholders filled."""
        return {name: fill(text, values) for name, text in self.env.items()}

    def rank_count(self, axes: Mapping[str, object]) -> int | None:
        """Return a case's number of ranks, or None if no launcher starts the command."""
        return int(fill(self.ranks, axes)) if self.ranks else None

    @property
    def env_placeholders(self) -> list[str]:
        return [name for text in self.env.values() for name in names_in(text)]

    @property
    def is_checked(self) -> bool:
        """Whether anything vouches for the answers. For a suite, its build's `test` can."""
        is_tested = self.suite and self.build and self.build.test
        return bool(not self.command or self.check or is_tested)

    @property
    def imports_build(self) -> bool:
        """Whether provenbench makes Python import from the build's `python_path`."""
        return bool(self.build and (self.uses or self.suite == "pytest-benchmark"))

    @property
    def working_folder(self) -> str | None:
        """Where a command runs, unless in a new folder. A suite expects its project's top."""
        return self.cwd or (self.suite and ("{build}" if self.build else "{study}"))

    @property
    def commit_axis(self) -> str | None:
        """The axis whose values are the git revisions to build, if there is one."""
        ref = (self.build and self.build.ref) or ""
        return ref[1:-1] if list(names_in(ref)) == [ref[1:-1]] else None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.uses is None) == (self.command is None):
            raise mistake("needs either `uses` or `command`")
        if self.metric and self.metrics:
            raise mistake("`metrics` is another spelling of `metric`; keep one", "metrics")
        if self.command and self.check is None and not self.suite:
            raise mistake("a command needs a `check`; `check: none` marks its rows unverified")
        for key in _COMMAND_KEYS:
            if self.uses and key in self.model_fields_set:
                raise mistake("only a `command` takes this key", key)
        if self.uses == JUDGING and not self.problem:
            raise mistake(f"`{JUDGING}` needs a `problem`: a file, or a folder of them")
        for key in ("problem", "set"):
            if self.uses != JUDGING and key in self.model_fields_set:
                raise mistake(f"only `{JUDGING}` takes this key", key)
        if self.library:
            accepting = [name for name in SHIPPED if declaration_of(name).library_implementations]
            if self.uses not in accepting:
                raise mistake(f"only `{'` and `'.join(accepting)}` take this key", "library")
        if self.uses in SHIPPED and self.build and "{build}" not in (self.library or ""):
            why = "a shipped workload can use a build only as a `library` in `{build}`"
            raise mistake(why, "build")
        if self.build and "python_path" in self.build.model_fields_set and not self.imports_build:
            why = "only a Python workload or a pytest-benchmark suite takes this key"
            raise mistake(why, "build", "python_path")
        if self.command and self.data:
            raise mistake("only a Python workload takes this key; a command has `files`", "data")
        return self

    @model_validator(mode="after")
    def _suite_as_it_is(self) -> Self:
        if not self.suite:
            return self
        for key in {"metric", "metrics", "ranks"} & self.model_fields_set:
            raise mistake("a `suite` starts and times its benchmarks, so it takes no such key", key)
        if self.keep:
            raise mistake("a `suite` runs many cases in a process, so none has its files", "keep")
        for axis in self.axes.keys() - {BENCHMARK_AXIS}:
            if axis.lower().removesuffix("s") == BENCHMARK_AXIS:
                raise mistake(f"the axis that narrows a suite is `{BENCHMARK_AXIS}`", "axes", axis)
        for index, case in enumerate(self.cases or []):
            if BENCHMARK_AXIS in case:
                raise mistake("narrow a suite under `axes`", "cases", index, BENCHMARK_AXIS)
        for word, is_script in marking_scripts(self.command or []):
            if is_script and ("$@" not in word or word == (self.command or [])[-1]):
                why = "the script must pass on the flags that provenbench adds"
                raise mistake(f"""{why}, as in `sh -c './bench "$@"' sh`""", "command")
        return self


class Carried(Section):
    """Historical results that today's tables show as comparators."""

    id: Text | None = None
    target: Text | None = None
    workload: Text | None = None
    case: Text | None = None
    """A shell-style pattern."""
    date: Annotated[str, Field(pattern=r"^\d{4}(-\d\d){0,2}(T.+)?$")] | None = None
    label: Text | None = None

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not self.model_fields_set:
            raise mistake("must name an id, a target, a workload, a case, a date or a label")
        return self

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if re.fullmatch("[0-9a-f]{16}", given):
            return {"id": given}
        if "@" not in given:
            return {"target": given}
        target, _, when = given.rpartition("@")
        return {"target": target, "date" if re.match(r"\d{4}-\d\d", when) else "label": when}


class Import(Section):
    """Another tool's result file, with the facts that it lacks. `import` has a flag for each."""

    file: Text
    target: Name | None = None
    device: Text | None = None
    driver: Text | None = None
    date: Text | None = None
    label: Name | None = None
    credit: Text | None = None
    workload: Name | None = None
    unit: Text | None = None
    better: Annotated[str, choice("lower", "higher")] | None = None
    value: OneOrMore[Text] = Field(default_factory=list)
    ignore: OneOrMore[Text] = Field(default_factory=list)
    decimal: Annotated[str, choice("point", "comma")] | None = None


class DataFile(Section):
    sha256: Annotated[Sha256, AfterValidator(str.lower)]
    """The hash of its content, after a source that ends in `.gz` is uncompressed."""
    sources: Annotated[OneOrMore[Text], Field(min_length=1)]
    """Paths and addresses, tried in turn."""


class Dataset(Section):
    """Files that workloads read, pinned by their hashes."""

    files: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], DataFile] = Field(min_length=1)
    credit: Text | None = None


class Publication(Section):
    """The metadata of a bundle."""

    title: Text | None = None
    description: Text | None = None
    authors: OneOrMore[Text] = Field(default_factory=list)
    license: Text | None = None


class Config(Section):
    targets: dict[Name, Target] = Field(default_factory=dict)
    """Default: this machine, as the target `local`."""
    workloads: dict[Name, WorkloadEntry]
    datasets: dict[Name, Dataset] = Field(default_factory=dict)
    imports: list[Import] = Field(default_factory=list)
    carry_forward: OneOrMore[Carried] = Field(default_factory=list)
    protocol: Protocol = Field(default_factory=Protocol)
    publication: Publication = Field(default_factory=Publication)
    _stacks: dict[str, list[str]] = PrivateAttr(default_factory=dict)

    @property
    def stacks(self) -> dict[str, list[str]]:
        """For each name that was declared with several environments or nodes, its targets."""
        return self._stacks

    def expanded(self, names: Iterable[str]) -> list[str]:
        """Replace each name that stands for several targets by the names of those targets."""
        return list(dict.fromkeys(t for name in names for t in self.stacks.get(name, [name])))

    @model_validator(mode="after")
    def _with_default_target(self) -> Self:
        if self.workloads and not self.targets:
            self.targets = {"local": ThisMachine()}
        return self

    @classmethod
    def bare(cls, environment: str) -> Self:
        target = Target.model_construct(environment=environment, device=Selector())
        return cls.model_construct(targets={environment: target}, workloads={})
