"""Lists the libraries and programs of the shipped workloads, so that a probe can find versions.

Each name is what a workload passes to `device.library` or `device.program`. Every worker loads this
module, so it imports nothing.
"""

SONAMES = {"clblast": "libclblast.so.1", "cublas": "libcublas.so", "clblas": "libclBLAS.so.2"}
SONAMES |= {"onednn": "libdnnl.so.3", "nvrtc": "libnvrtc.so"}
FROM_CUDA = ("cublas", "nvrtc")
PROGRAMS = ("darktable-cli",)

SYMBOLS = {"clblast": rb"\0CLBlast[A-Z]", "clblas": rb"\0clblas[A-Z]", "blas": rb"cblas_[sdcz]"}
"""For each library that a config's `library` can replace, a pattern that matches its symbols."""
REPLACEABLE = "CLBlast, clBLAS or a CBLAS"

VARIABLE_PREFIXES = ("CLBLAST", "CUBLAS", "DNNL", "ONEDNN")
"""Environment variables with these prefixes configure the libraries, so they enter the key."""
