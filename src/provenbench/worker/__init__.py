"""What runs inside an environment: the gate, the clock and the back ends.

It imports only the standard library, numpy, threadpoolctl and a back end's own library.
The modules that are also imported outside, such as `workload`, `axes`, `selection`, `precision`,
`placeholders` and `uses`, need the standard library alone.
"""

# Part of every key. Raise it when a change to the gate or the clock could change a result.
METHOD = 1
