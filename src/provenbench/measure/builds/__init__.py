"""The build step of a workload."""
