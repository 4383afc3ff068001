"""The columns of the results table. The axes' own columns go between the two groups."""

LEADING = ("workload", "case", "target", "metric")
TRAILING = (
    *("status", "reason", "evidence"),
    *("median", "p95", "min", "se", "ci_low", "ci_high", "unit", "better"),
    *("device_median", "throughput", "throughput_unit", "processes", "reported"),
    *("compile_ms", "error_over_bound", "details", "cache", "tuned"),
    *("device", "driver", "date", "key", "id", "label"),
)
FIXED = frozenset((*LEADING, *TRAILING))
OF_THE_STACK = ("compiler", "libraries")
OPTIONAL = ("device_ci_low", "device_ci_high", "peak_memory_bytes", "disturbed", *OF_THE_STACK)
"""The last columns. An axis or extra column of the same name replaces one of these."""
ENERGY = "energy_j"
"""A column that only a table with a GPU case has."""
OF_SCALING = (
    *("speedup", "speedup_low", "speedup_high"),
    *("efficiency", "efficiency_low", "efficiency_high"),
)
"""These come before the last columns, and only in a table that has a scaling study."""
