"""The types and constants for judging candidates on a problem in KernelBench's format."""

from typing import Literal, TypedDict

PRECISIONS = ("fp64", "fp32", "tf32", "fp16", "bf16")
"""The number formats, from the most precise to the least."""
DTYPES = ("fp32", "fp16", "bf16")
REFERENCE, COMPILED = "reference", "compiled"
"""The candidates that need no file: the problem's `Model`, and `torch.compile` of it."""
BASELINES = REFERENCE, COMPILED
CANDIDATE_AXIS, PROBLEM_AXIS = "candidate", "problem"
SEEN_PRECISION = "precision_seen"
"""The key in a row's `details` for the most precise format whose error bound the row met."""
CANDIDATE_HOMES = "PROVENBENCH_CANDIDATE_HOMES"
"""The environment variable with the path of a JSON file that maps `pair_name` to a home folder."""


def pair_name(problem: str, candidate: str) -> str:
    return f"{problem}\0{candidate}"


class Task(TypedDict):
    """A problem, and the terms on which its candidates are judged."""

    problem: str  # the file's path
    settings: dict[str, str]  # new values of its constants, as typed
    precision: str | None  # None is that of its inputs
    dtype: str | None  # what its inputs and weights are cast to
    varies_inputs: bool


class JudgeJob(TypedDict):
    """The job of `provenbench judge`."""

    task: Task
    candidates: list[str]  # paths, or the words of `BASELINES`
    device: Literal["cpu", "gpu"] | None  # None is the GPU, if PyTorch has one
    seconds: float
    timeout_s: float
