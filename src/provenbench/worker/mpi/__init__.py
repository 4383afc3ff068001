"""Starts the ranks of a command through `mpiexec` or `srun`, and observes each rank."""
