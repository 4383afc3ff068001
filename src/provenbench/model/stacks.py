"""The compilers and libraries that a result can name, as their makers write them.

A result's *stack* is the compilers that made its code and the libraries that did its work.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

Named = dict[str, str]
"""Versions by name, such as `{"cuBLAS": "13.1.0"}`. An unknown version is empty."""

FROM_LOCK = "(locked)"
"""What a worker gives as the version of a locked file that does not tell its version."""


class Library(NamedTuple):
    name: str
    file: str
    """A pattern for the name of its shared object, between `lib` and `.so`."""
    packages: str = ""
    """A pattern for the names of the conda and pip packages that have its version."""
    in_name: bool = False
    """Whether the numbers after `.so` are its release, and not only the version of its ABI."""
    in_content: bytes | None = None
    """A pattern that recognises its file, with a group for its version."""
    on_cpu: bool = False


def _of_cuda(name: str, file: str, package: str) -> Library:
    return Library(name, file, rf"(lib|cuda-|nvidia-(cuda-)?)({package})(-cu\d+)?", in_name=True)


LIBRARIES = (
    Library("PyTorch", "torch_cpu", "pytorch|torch"),
    _of_cuda("cuBLAS", "cublas", "cublas"),
    Library("cuDNN", "cudnn", r"(lib|nvidia-)?cudnn(-cu\d+)?", in_name=True),
    _of_cuda("cuFFT", "cufft", "cufft"),
    _of_cuda("cuSPARSE", "cusparse", "cusparse"),
    _of_cuda("cuSOLVER", "cusolver", "cusolver"),
    _of_cuda("cuRAND", "curand", "curand"),
    Library("NCCL", "nccl", r"(nvidia-)?nccl(-cu\d+)?", in_name=True),
    _of_cuda("NVRTC", "nvrtc", "nvrtc"),
    _of_cuda("CUDA Runtime", "cudart", "cudart|runtime"),
    Library("rocBLAS", "rocblas"),
    Library("CLBlast", "clblast", "clblast", in_name=True),
    Library("clBLAS", "clBLAS", "clblas", in_name=True),
    Library("oneDNN", "dnnl", "onednn", on_cpu=True),
    Library("Open MPI", "mpi", "openmpi", in_content=rb"Open MPI v(\d[\d.]+\d)?"),
    Library("Intel MPI", "mpi", "impi_rt", in_content=rb"Intel\(R\) MPI Library (\d[\d.]+\d)"),
    Library("MPICH", "mpi(ch)?", "mpich", in_content=rb"MPICH Version:\s+(\d[\d.]+\d)?"),
    Library("FFTW", "fftw3[flq]?", "fftw", in_content=rb"fftw-(\d[\d.]+\d)", on_cpu=True),
    Library(
        "OpenBLAS",
        r"(scipy_)?openblas[\w.-]*",
        "libopenblas",
        in_content=rb"OpenBLAS (\d[\d.]+\d)",
        on_cpu=True,
    ),
    Library("MKL", "mkl_(rt|core)", "mkl", on_cpu=True),
    Library("BLIS", "blis(-mt|64)?", "blis", on_cpu=True),
    Library("GNU OpenMP", "gomp", "libgomp", on_cpu=True),
    Library("LLVM OpenMP", "omp", "llvm-openmp", on_cpu=True),
    Library("Intel OpenMP", "iomp5", "intel-openmp", on_cpu=True),
    Library("oneTBB", "tbb", "tbb", on_cpu=True),
)
"""The notable libraries, the most telling first. NVRTC is a library that counts as a compiler."""

_OTHER_PACKAGES = {
    "nvcc": "cuda-nvcc",
    "GCC": r"gcc_impl_linux-\w+|gcc-\d+",
    "gfortran": r"gfortran_impl_linux-\w+|gfortran-\d+",
    "Clang": r"clang-\d+",
    "Flang": "flang",
    "rustc": "rust|rustc",
    "Triton": "triton",
    "PoCL": "pocl-core",
    "Intel OpenCL": "intel-opencl-(rt|icd)",
    "Mesa": "mesa-(lavapipe|opencl-icd|vulkan-drivers)",
    "darktable": "darktable",
    "CuPy": r"cupy(-cuda\w+)?",
    "JAX": "jax",
}
PACKAGES = {
    **_OTHER_PACKAGES,
    **{library.name: library.packages for library in LIBRARIES if library.packages},
    "NumPy": "numpy",
    "Python": "python",
}
"""For each name, a pattern for its packages in a lock. The compilers come first."""


def libraries_in_file(name: str) -> list[Library]:
    """List the libraries that a file's name fits. Wheels add hashes to the names of copies."""
    stem = re.fullmatch(r"lib(.+?)(-[0-9a-f]{8})*\.so[.\d]*", name)
    return [library for library in LIBRARIES if stem and re.fullmatch(library.file, stem[1])]


def release(version: str) -> str:
    """Return up to three numbers of a package's version, without its build or its packaging."""
    numbers = re.match(r"(?:\d+:)?(\d+(?:\.\d+){0,2}(?:(?:a|b|rc)\d+)?)", version)
    return numbers[1] if numbers else version


def as_text(named: Mapping[str, str]) -> str | None:
    """Return a table's cell, such as `nvcc 13.0.88, GCC 14.4.0`."""
    return ", ".join(f"{name} {version}".strip() for name, version in named.items()) or None


def named_in_use(use: str, version: str | None) -> Named:
    """Read the library that a use such as `library:cublas` names, in any release's spelling."""
    if not use.startswith("library:") or not version:
        return {}
    if blas := re.match(r"(openblas|mkl|blis|flexiblas) (\S+)", version):
        names = {"openblas": "OpenBLAS", "flexiblas": "FlexiBLAS"}
        return {names.get(blas[1], blas[1].upper()): release(blas[2].replace("None", ""))}
    if plain := re.fullmatch(r"([a-zA-Z]+)(?: (\S+))? \(file \w+\)", version):
        return {plain[1]: plain[2] or ""}
    return named_by_file(re.split("[ ,]", version)[0])


def named_by_file(name: str) -> Named:
    """Name the library that a shared object's real name tells, with the version if it has one."""
    if len(fitting := libraries_in_file(name)) != 1:
        return {}
    numbers = re.search(r"\.so\.(\d+\.\d+\.\d+)", name) if fitting[0].in_name else None
    return {fitting[0].name: numbers[1] if numbers else ""}


_BANNERS = (
    ("nvcc", r"Cuda compilation tools, .* V([\d.]+)"),
    ("Intel oneAPI", r"(?:oneAPI DPC\+\+/C\+\+ Compiler|ifx \(IFX\)) ([\d.]+)"),
    ("NVIDIA HPC SDK", r"^nv(?:c|c\+\+|fortran) ([\d.]+)"),
    ("Flang", r"flang(?:-new)? version ([\d.]+)"),
    ("AMD Clang", r"AMD clang version ([\d.]+)"),
    ("Clang", r"clang version ([\d.]+)"),
    ("rustc", r"^rustc ([\d.]+\S*)"),
    ("gfortran", r"^GNU Fortran \(.*\) (\d[\d.]+)"),
    ("GCC", r"^(?:\S*-)?g?(?:cc|c?\+\+)(?:-[\d.]+)? \(.*?\) (\d[\d.]+)"),
)


def compiler_in_banner(text: str) -> tuple[str, str] | None:
    """Return the name and version of a compiler, from what it prints for `--version`."""
    matches = ((name, re.search(pattern, text, re.MULTILINE)) for name, pattern in _BANNERS)
    return next(((name, match[1]) for name, match in matches if match), None)
