"""The types and constants for judging candidates on a problem.

A problem is a `Model` in KernelBench's format, or one workload line of a definition in the format
of SOL-ExecBench and FlashInfer-Bench.
"""

from typing import Literal, NotRequired, TypedDict

DTYPES = ("fp32", "fp16", "bf16")
REFERENCE, COMPILED = "reference", "compiled"
"""The candidates that need no file: the problem's `Model`, and `torch.compile` of it."""
BASELINES = REFERENCE, COMPILED
CANDIDATE_AXIS, PROBLEM_AXIS = "candidate", "problem"
OF_CEILING = "of_ceiling"
"""The column with the least time that a call's operations and bytes allow, over its time."""
THEIR_RULE = "passes_their_rule"
"""The key in a row's `details` for the verdict of the rule that came with its workload line."""
CANDIDATE_HOMES = "PROVENBENCH_CANDIDATE_HOMES"
"""The environment variable with the path of a JSON file that maps `pair_name` to a home folder."""


def pair_name(problem: str, candidate: str) -> str:
    return f"{problem}\0{candidate}"


class TensorSpec(TypedDict):
    shape: list[int] | None  # None is a Python scalar
    dtype: str
    description: str


class InputSource(TypedDict):
    type: Literal["random", "scalar", "safetensors", "custom"]
    value: NotRequired[bool | int | float]
    path: NotRequired[str]
    tensor_key: NotRequired[str]


class TheirRule(TypedDict):
    """How the other harness compares a solution with the reference, both in their own types."""

    max_atol: float
    max_rtol: float
    required_matched_ratio: float
    max_error_cap: float | None
    allow_negative_inf: bool


class WorkloadLine(TypedDict):
    """One line of a definition's workloads, with every shape worked out."""

    definition: str  # its name
    op_type: str | None
    reference: str  # the source of a module with `run`
    custom_inputs_entrypoint: str | None
    file: str  # the path of the file that has the line
    uuid: str | None
    stated_axes: dict[str, int]
    axes: dict[str, int]  # with the definition's constants and expressions
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    sources: dict[str, InputSource]
    is_flashinfer: bool
    rule: TheirRule


class Task(TypedDict):
    """A problem, and the terms on which its candidates are judged."""

    problem: str  # the path of its Python file, or of its definition
    line: WorkloadLine | None
    settings: dict[str, str]  # new values of its constants, as typed
    precision: str | None  # None is that of its inputs
    dtype: str | None  # what its inputs and weights are cast to
    varies_inputs: bool
    timed_pass: str | None  # with `forward` or `backward`, autograd records the call


def files_of(task: Task) -> list[str]:
    """List the files that make up a problem."""
    line = task["line"]
    data = (
        (source["path"] for source in line["sources"].values() if "path" in source) if line else ()
    )
    return list(dict.fromkeys([task["problem"], *([line["file"]] if line else []), *data]))


class Submitted(TypedDict):
    """A candidate of an order to judge."""

    path: str  # or a word of `BASELINES`
    # If the worker began before this was known, and so cannot read it: the Base64 of each file,
    # by its path from the candidate's folder.
    files: NotRequired[dict[str, str]]


class JudgeJob(TypedDict):
    """The job of `provenbench judge`."""

    pairs: list[tuple[Task, str]]  # each problem with each candidate that is known at the start
    device: Literal["cpu", "gpu"] | None  # None is the GPU, if PyTorch has one
    seconds: float
    timeout_s: float
