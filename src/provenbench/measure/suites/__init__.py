"""Suites as workloads: programs whose benchmarks are written with another library.

To support a further library, add a `Harness` and its line below, and a unit in `model/suites.py`.
"""

from provenbench.measure.suites.criterion import Criterion
from provenbench.measure.suites.gbench import GoogleBenchmark
from provenbench.measure.suites.harness import Harness
from provenbench.measure.suites.nvbench import Nvbench
from provenbench.measure.suites.pytest_benchmark import PytestBenchmark

HARNESSES: dict[str, type[Harness]] = {
    "gbench": GoogleBenchmark,
    "pytest-benchmark": PytestBenchmark,
    "criterion": Criterion,
    "nvbench": Nvbench,
}
