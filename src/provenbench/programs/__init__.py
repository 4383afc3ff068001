"""Any program as a workload: its build, the metrics in its output, and its checks."""
