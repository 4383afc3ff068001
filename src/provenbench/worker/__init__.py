"""What runs inside an environment: the gate, the clock and the back ends.

It imports only the standard library, numpy, threadpoolctl and a back end's own library.
"""

METHOD = 8
"""Part of every key. Raise it when a change to the gate or the clock could change a result."""

METHOD_DIGEST = "fe735ee4dbaecfac"
"""Their code when that was last decided. tests/worker/test_method.py fails once it differs."""
