"""Commands as workloads: the check of each run, and the metrics in its output."""
