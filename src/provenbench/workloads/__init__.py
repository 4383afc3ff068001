"""The shipped workloads: the name that `uses` takes, and the class in the folder of that name.

Each folder's `axes` module needs only the standard library, so that configs can be checked
outside the environment.
"""

SHIPPED = {"gemm": "Gemm", "blas": "Blas", "probes": "Probes", "onednn": "OneDnn"}
SHIPPED |= {"darktable": "Darktable", "mlp": "Mlp"}
