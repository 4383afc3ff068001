"""Turns a workload into its backward pass, whose outputs are the gradients."""
