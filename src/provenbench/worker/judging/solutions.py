"""Reads a `solution.json`, builds its sources, and gives its entry point."""

import importlib
import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from provenbench.model.errors import suggest
from provenbench.model.workload import Skip
from provenbench.worker.judging.sources import MOST_BYTES

_PACKAGES = {
    "pytorch": "torch",
    "python": "torch",
    "triton": "triton",
    "cute_dsl": "cutlass.cute",
    "cutile": "cuda.tile",
    "cudnn_frontend": "cudnn",
    "tilelang": "tilelang",
}
"""For each language within Python, the module that compiles it."""
_COMPILED = "cpp", "cuda", "cuda_cpp", "cublas", "cudnn", "cutlass"
_FOR_ANY_DEVICE = "pytorch", "python", "cpp"
_CUDA_SUFFIX, _HOST_SUFFIXES = ".cu", (".cpp", ".cc", ".cxx", ".c")


@dataclass(frozen=True)
class Solution:
    sources: dict[str, str]
    """The text of each file, by its path."""
    languages: list[str]
    entry_file: str
    entry_function: str
    fills_outputs: bool
    binding: str
    dependencies: list[str]
    options: dict[str, list[str]] | None

    @classmethod
    def at(cls, file: Path) -> "Solution":
        """Raise ValueError with a message for the user."""
        if file.stat().st_size > MOST_BYTES:
            raise ValueError(f"{file.name} is past the limit of {MOST_BYTES >> 20} MiB")
        try:
            given = json.loads(file.read_bytes())
            spec, sources = given["spec"], {s["path"]: s.get("content") for s in given["sources"]}
            is_flashinfer = "languages" not in spec
            languages = [spec["language"]] if "language" in spec else list(spec["languages"])
            entry_file, entry_function = spec["entry_point"].split("::")
        except KeyError as missing:
            raise ValueError(f"{file.name} is no solution: it has no {missing}") from None
        except (ValueError, TypeError, AttributeError) as error:
            form = "JSON with `sources`, and a `spec` whose `entry_point` is FILE::FUNCTION"
            raise ValueError(f"{file.name} is no solution, which is {form}: {error}") from None
        for path in (
            path for path in sources if Path(path).is_absolute() or ".." in Path(path).parts
        ):
            raise ValueError(f"{file.name}: the source `{path}` lies outside the solution")
        if Path(entry_file) not in map(Path, sources):
            raise ValueError(
                f"{file.name}: no source `{entry_file}`; {suggest(entry_file, sources)}"
            )
        return cls(
            sources={
                p: text or (file.parent / p).read_text("utf-8") for p, text in sources.items()
            },
            languages=[str(language).lower() for language in languages],
            entry_file=entry_file,
            entry_function=entry_function,
            fills_outputs=spec.get("destination_passing_style") is not False,
            binding=spec.get("binding") or ("tvm-ffi" if is_flashinfer else "torch"),
            dependencies=list(spec.get("dependencies") or []),
            options=spec.get("compile_options"),
        )

    def uses(self, library: str) -> bool:
        return library in (*self.languages, *self.dependencies)


def built(solution: Solution, place: Any) -> Callable[..., object]:
    """Return a solution's function, or raise Skip if its language cannot be compiled here."""
    for language in solution.languages:
        _require_compiler(language, place)
    folder = Path(os.environ["TORCH_EXTENSIONS_DIR"], "sources")
    for path, text in solution.sources.items():
        file = folder / path
        if not file.is_file() or file.read_bytes() != text.encode():  # or it would be built again
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
    if set(solution.languages) & set(_COMPILED):
        module = _extension(solution, folder)
    else:
        sys.path.insert(0, str(folder))
        module = importlib.import_module(".".join(Path(solution.entry_file).with_suffix("").parts))
    if not callable(function := getattr(module, solution.entry_function, None)):
        raise TypeError(f"{solution.entry_file} exports no function `{solution.entry_function}`")
    return function  # type: ignore[no-any-return]


def _require_compiler(language: str, place: Any) -> None:
    if language not in (known := (*_PACKAGES, *_COMPILED)):
        raise Skip(f"the judge has no compiler for `{language}`; {suggest(language, known)}")
    missing = []
    if language in _PACKAGES and not _folders_of(_PACKAGES[language]):
        missing.append(f"the Python module `{_PACKAGES[language]}`")
    if language in _COMPILED:
        programs = os.environ.get("CXX", "c++").split()[-1], "ninja"
        missing += [f"`{program}`" for program in programs if not shutil.which(program)]
    if language in _COMPILED and language != "cpp" and not _cuda_home():
        missing.append("`nvcc`")
    if language not in _FOR_ANY_DEVICE and place.type != "cuda":
        missing.append("an NVIDIA GPU")
    if missing:
        raise Skip(
            f"`{language}` needs {' and '.join(missing)}, which the judge does not have here"
        )


def _folders_of(module: str) -> list[Path]:
    """Return a package's folders, or none if it is not installed."""
    try:
        found = importlib.util.find_spec(module)
    except ImportError:
        return []
    return list(map(Path, (found.submodule_search_locations or [""]) if found else []))


def _cuda_home() -> Path | None:
    homes = (os.environ.get("CUDA_HOME"), "/usr/local/cuda")
    places = [*(f"{home}/bin/nvcc" for home in homes[:1] if home), "nvcc", f"{homes[1]}/bin/nvcc"]
    nvcc = next(filter(None, map(shutil.which, places)), None)
    return Path(nvcc).resolve().parents[1] if nvcc else None


def _extension(solution: Solution, folder: Path) -> Any:
    """Compile a solution in C++ or CUDA, with the flags that its harness would use."""
    files = [str(folder / path) for path in solution.sources]
    on_host = [file for file in files if file.endswith(_HOST_SUFFIXES)]
    for_gpu = [file for file in files if file.endswith(_CUDA_SUFFIX)]
    options = solution.options or {}
    linker = options.get("ld_flags", ["-lcuda"] if solution.options and for_gpu else [])
    includes, linker = _with_libraries(solution, [str(folder)], linker)
    flags = {
        "extra_include_paths": includes,
        "extra_ldflags": linker,
        "extra_cflags": options.get("cflags", []),
        "extra_cuda_cflags": options.get("cuda_cflags", ["-O3", "--use_fast_math"] * bool(options)),
    }
    if (
        torch.cuda.is_initialized()
    ):  # from Hopper on, the suffix unlocks the card's own instructions
        major, minor = torch.cuda.get_device_capability()
        card = f"{major}.{minor}{'a' * (major >= 9)}"
        os.environ.update(TORCH_CUDA_ARCH_LIST=card, TVM_FFI_CUDA_ARCH_LIST=card)
    if solution.binding == "torch":
        from torch.utils import cpp_extension

        # SOL-ExecBench's solutions may give their module this name.
        with_cuda = solution.languages != ["cpp"]
        return cpp_extension.load(
            "benchmark_kernel", on_host + for_gpu, with_cuda=with_cuda, **flags
        )
    if solution.binding != "tvm-ffi" or not _folders_of("tvm_ffi"):
        package = " (`pip install apache-tvm-ffi`)" * (solution.binding == "tvm-ffi")
        raise Skip(f"its binding `{solution.binding}` is not installed here{package}")
    import tvm_ffi.cpp

    flags["extra_ldflags"] += ["-lcuda", "-lcublas"] if for_gpu else []
    build = str(folder.with_name("tvm_ffi"))
    library = tvm_ffi.cpp.build(
        "solution", cpp_files=on_host, cuda_files=for_gpu, build_directory=build, **flags
    )
    return tvm_ffi.load_module(library)


def _with_libraries(
    solution: Solution, includes: list[str], linker: list[str]
) -> tuple[list[str], list[str]]:
    """Add where the headers and libraries are that a solution names."""
    if cuda := _cuda_home():
        linker = [*linker, f"-L{cuda}/lib64/stubs", f"-L{cuda}/lib/stubs"]
    if solution.uses("cutlass"):
        roots = [Path(os.environ.get("CUTLASS_DIR", "/usr/local/cutlass"))]
        roots += [folder / "source" for folder in _folders_of("cutlass_library")]
        if not (root := next((r for r in roots if (r / "include/cutlass").is_dir()), None)):
            raise Skip("`cutlass` needs CUTLASS's headers: `pip install nvidia-cutlass`")
        includes = [*includes, f"{root}/include", f"{root}/tools/util/include"]
    if solution.uses("cublas"):
        linker = [*linker, "-lcublas", "-lcublasLt"]
    # The cuDNN that PyTorch brings has no file under the linker's plain name.
    for root in _folders_of("nvidia.cudnn") if solution.uses("cudnn") else ():
        for library in root.glob("lib/libcudnn.so.*"):
            includes = [*includes, f"{root}/include"]
            linker = [*(flag for flag in linker if flag != "-lcudnn"), str(library)]
    return includes, linker
