"""Searches a workload's parameters for a target. Every candidate goes through the gate."""

BUDGET_S = 120.0
