"""Microbenchmarks of a device's ceilings. Each answer is checked, so no work is optimised away."""
