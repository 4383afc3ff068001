"""The names that all stages use for a suite: a program with benchmarks of another library."""

from typing import TypedDict

BENCHMARK_AXIS = "benchmark"
SUITE_UNITS = {"gbench": "ns", "pytest-benchmark": "us", "criterion": "ns", "nvbench": "us"}
"""The values of a workload's `suite`, each with the unit of its results."""
REPORT = "report"
"""The folder, within the folder of a process, to which a suite writes what it found."""


class Invocation(TypedDict):
    """How one process of a suite is started. Its texts have placeholders, and `{report}` too."""

    words: list[str]
    variables: dict[str, str]
    python_path: list[str]  # goes ahead of the environment's PYTHONPATH
    files: dict[str, str]  # texts by name, which are written to the report's folder beforehand
