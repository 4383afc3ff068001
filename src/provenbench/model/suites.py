"""The names that all stages use for a suite: a program with benchmarks of another library."""

from typing import NotRequired, TypedDict

BENCHMARK_AXIS = "benchmark"
SUITE_UNITS = {"gbench": "ns", "pytest-benchmark": "us", "criterion": "ns", "nvbench": "us"}
"""The values of a workload's `suite`, each with the unit of its results."""
REPORT = "report"
"""The folder, within the folder of a process, to which a suite writes what it found."""


class Invocation(TypedDict):
    """How one process of a suite is started. Its texts have placeholders, and `{report}` too."""

    words: list[str]
    variables: NotRequired[dict[str, str]]  # for those that the user has not set
    overrides: NotRequired[dict[str, str]]  # variables that replace the user's
    python_path: NotRequired[list[str]]  # goes ahead of the environment's PYTHONPATH
    files: NotRequired[dict[str, str]]  # texts by name, to be written to the report's folder
    is_listing: NotRequired[bool]  # no benchmark runs, so the workload's checks do not apply
