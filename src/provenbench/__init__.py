"""Benchmarks compute devices, checks every answer, and keeps the evidence."""

from provenbench.files.shipped import SNAKEFILE
from provenbench.model.workload import Skip, Stateful, Workload, Wrong

__version__ = "0.2.0"
__all__ = ["SNAKEFILE", "Skip", "Stateful", "Workload", "Wrong", "__version__"]
