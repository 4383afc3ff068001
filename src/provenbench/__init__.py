"""Benchmarks compute devices, checks every answer, and keeps the evidence."""

from provenbench.shipped import SNAKEFILE
from provenbench.worker.workload import Skip, Workload

__version__ = "0.1.0"
__all__ = ["SNAKEFILE", "Skip", "Workload", "__version__"]
