"""Finds the compilers whose kernels a Python process has loaded.

They are Triton, NVRTC through CuPy, and the compilers of PyTorch's extensions.
"""

import contextlib
import gc
import re
import shlex
import subprocess
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path

from provenbench.model.stacks import Named, compiler_in_banner
from provenbench.worker.discovery.identification import libraries_loaded
from provenbench.worker.observation import libraries


def _is(value: object, package: str, *names: str) -> bool:
    """Test a value's class without importing it, and without running any code of the value."""
    kind = type(value)
    return kind.__name__ in names and str(kind.__module__).startswith(f"{package}.")


def _is_launched_triton_kernel(value: object) -> bool:
    if _is(value, "torch", "CachingAutotuner"):  # a kernel of `torch.compile`
        return bool(vars(value).get("launchers"))
    return _is(value, "triton", "CompiledKernel") and vars(value).get("module") is not None


def _is_built_cupy_kernel(value: object) -> bool:
    """A `RawKernel` keeps a list of the functions that it has built, one for each card."""
    if not _is(value, "cupy", "RawKernel") or getattr(value, "backend", None) != "nvrtc":
        return False
    lists = (held for held in gc.get_referents(value) if isinstance(held, list))
    is_built = any(_is(item, "cupy", "Function") for items in lists for item in items)
    return is_built and bool(getattr(value, "code", None))


def nvrtc() -> Named:
    """Name the NVRTC that this process has loaded, if any."""
    return libraries_loaded(("read", name) for name in libraries.mapped() if "/libnvrtc" in name)


def _of_extensions() -> Named:
    """Name the compilers of the extensions that PyTorch has built, as for `load_inline`."""
    files = libraries.mapped() if "torch.utils.cpp_extension" in sys.modules else []
    recipes = filter(Path.is_file, (Path(name).with_name("build.ninja") for name in files))
    text = "".join(recipe.read_text(errors="replace") for recipe in recipes)
    named: Named = {}
    for _, program in sorted(set(re.findall(r"^(nvcc|cxx) = (.+)$", text, re.M)), reverse=True):
        with contextlib.suppress(OSError):
            words = [*shlex.split(program), "--version"]
            banner = subprocess.run(words, capture_output=True, text=True, errors="replace").stdout
            named.update(filter(None, [compiler_in_banner(banner)]))
    return named


def in_process() -> Named:
    """Name the compilers of the kernels that this process ran. The gate runs none of them."""
    has_any = "triton.compiler" in sys.modules or "cupy" in sys.modules
    objects = gc.get_objects() if has_any else []
    named = _of_extensions()
    if any(map(_is_launched_triton_kernel, objects)):
        named["Triton"] = sys.modules["triton"].__version__
    return named | (nvrtc() if any(map(_is_built_cupy_kernel, objects)) else {})


def of_function(function: object) -> Named:
    """Name those of this process's compilers whose kernels a function refers to."""
    is_loaded = "triton.compiler" in sys.modules or "cupy" in sys.modules
    reached = list(_reached([function], set())) if is_loaded else []
    kernels = {
        "Triton": any(_is(value, "triton", "JITFunction", "Autotuner") for value in reached),
        "NVRTC": any(map(_is_built_cupy_kernel, reached)),
    }
    in_whole_process = in_process() if any(kernels.values()) else {}  # this walks every object
    return {name: version for name, version in in_whole_process.items() if kernels.get(name)}


def _reached(values: Iterable[object], seen: set[int]) -> Iterator[object]:
    """Yield the values, and the globals and closures of those that are functions, recursively."""
    for value in values:
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            if type(value) is types.FunctionType:
                names, scope = value.__code__.co_names, value.__globals__
                held = gc.get_referents(*value.__closure__ or ())
                yield from _reached([*held, *(scope[n] for n in names if n in scope)], seen)
