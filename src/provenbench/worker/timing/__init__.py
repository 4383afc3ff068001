"""Times a workload's calls within one process."""
