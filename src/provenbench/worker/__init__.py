"""What runs inside an environment: the gate, the clock and the back ends.

It imports only the standard library, numpy, threadpoolctl and a back end's own library.
`workload`, `axes`, `selection`, `precision` and `uses` are also imported outside, and need the
standard library alone.
"""

# Part of every key. Raise it when a change to the gate or the clock could change a result.
METHOD = 1
