"""Runs and caches a workload's build step."""
