"""Benchmarks compute devices, checks every answer, and keeps the evidence."""

from provenbench.api import bench, load_results, load_samples
from provenbench.files.shipped import SNAKEFILE
from provenbench.model.workload import Skip, Stateful, Workload, Wrong

__version__ = "0.4.0"
__all__ = ["SNAKEFILE", "Skip", "Stateful", "Workload", "Wrong", "__version__"]
__all__ += ["bench", "load_results", "load_samples"]
