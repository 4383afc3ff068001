"""Any program as a workload: its build, the figures in its output, and its checks."""
