"""Judges candidates for a problem, each in a process of its own.

The judge's process has the reference, the gate and the sampler. A candidate's process has the
candidate and a clock. They share the inputs' memory, and a block to which outputs are copied.
All modules here but `sources`, `isolation`, `workload` and `command` import PyTorch as they load.
"""
