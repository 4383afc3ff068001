"""Microbenchmarks of a device's ceilings. Each result is checked, so none can be optimised away."""
