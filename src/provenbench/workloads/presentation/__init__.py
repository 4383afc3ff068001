"""Hooks by which the shipped workloads shape figures and footers.

They get only what a record holds, since old records and bundles have no config. They live outside
the workloads' own folders, where an edit would change the key and measure everything again.
"""

from provenbench.workloads.presentation import blas, clblast

PLACEMENTS = (blas.placement,)
"""Each takes a case's axes, and may give its place in a figure of the workload's own design."""

CAUTIONS = (clblast.tuning_caution,)
"""Each takes a case's axes and details, and may give a sentence for the footer."""

CPU_IMPLEMENTATIONS = ("numpy",)
"""Values of `implementation` that run on the CPU, whatever the target's device."""
