"""Names a record's compilers and libraries, and says how those of two records differ."""

import re
from typing import NamedTuple

from provenbench.model.facts import Device
from provenbench.model.stacks import (
    FROM_LOCK,
    Named,
    as_text,
    compiler_in_banner,
    named_by_file,
    named_in_use,
)
from provenbench.provenance.locked_versions import notable_versions
from provenbench.records.record import WITH_FIGURES, Record

_OPENCL_PLATFORMS = {"Portable": "PoCL", "rusticl": "Rusticl", "Clover": "Clover"}
_OPENCL_PLATFORMS |= {maker: f"{maker} OpenCL" for maker in ("NVIDIA", "AMD", "Intel")}
_FRAMEWORKS = {"torch": ("PyTorch", "torch"), "cupy": ("CuPy", r"cupy(-\w+)?")}
_FRAMEWORKS |= {"vulkan": ("wgpu", "wgpu"), "jax": ("JAX", "jax")}
"""For a back end, its library's name and a pattern for its package."""


class Stack(NamedTuple):
    compilers: Named
    libraries: Named


def stack_of(record: Record) -> Stack:
    """Return what a record names, or what follows from a record of an earlier release."""
    if record.compilers is None or record.libraries is None:
        return whole_stack(record, Stack({}, {}))
    return Stack(record.compilers, record.libraries)


def whole_stack(record: Record, seen: Stack) -> Stack:
    """Join what a case was `seen` to use with what follows from its build, back end and uses."""
    if record.is_imported or record.status == "skipped":
        return Stack({}, {})
    libraries = _of_backend(record)
    for use, version in record.uses.items():
        if use != "library:blas":  # every case on the CPU has this use
            libraries |= named_in_use(use, version)
    details = record.about.get("details", {})
    if "library:darktable-cli" in record.uses:
        libraries["darktable"] = str(details.get("darktable", ""))
    if libraries.get("cuBLAS") == "" and (number := str(details.get("cublas"))).isdecimal():
        parts = number[:-4], number[-4:-2], number[-2:]  # as earlier releases gave it: 130100
        libraries["cuBLAS"] = ".".join(str(int(part or 0)) for part in parts)
    libraries |= {name: v for name, v in seen.libraries.items() if not libraries.get(name)}
    nvrtc = {"NVRTC": libraries.pop("NVRTC")} if "NVRTC" in libraries else {}
    compilers = _of_build(record) | _of_driver(record) | seen.compilers | nvrtc
    for named in compilers, libraries:
        for name in [name for name, version in named.items() if version == FROM_LOCK]:
            named[name] = notable_versions(record.provenance.get("packages", "")).get(name, "")
    return Stack(compilers, libraries)


def _own_blas(record: Record) -> str | None:
    """Return the file's name, if the case called the config's CBLAS."""
    file = re.fullmatch(r"(.+) sha256:\w+", record.driver or "")
    return file[1] if file else None


def _of_backend(record: Record) -> Named:
    backend, driver = record.provenance.get("backend"), record.driver or ""
    if file := _own_blas(record):
        return named_by_file(file)
    if backend == "numpy":
        blas = named_in_use("library:blas", driver)
        is_numpy = blas or driver.startswith("numpy ")  # oneDNN and darktable use this back end too
        return {"NumPy": record.uses.get("package:numpy") or ""} | blas if is_numpy else {}
    if backend not in _FRAMEWORKS:
        return {}
    name, package = _FRAMEWORKS[backend]
    versions = (v for use, v in record.uses.items() if re.fullmatch(f"package:{package}", use))
    return {name: next(filter(None, versions), "")}


def _of_build(record: Record) -> Named:
    if not (build := record.about.get("build")):
        return {}
    # A shipped workload's build makes a library, which only some implementations call.
    calls_library = record.about.get("details", {}).get("library") == "own" or _own_blas(record)
    if "library" in record.conditions and not calls_library:
        return {}
    if "made_by" in build:
        return build["made_by"]
    # Earlier records list each compiler that was called at all, as to link or to tell its version.
    called = {compiler_in_banner(compiler["version"]) for compiler in build["compilers"]}
    return dict(filter(None, called)) if len(called) == 1 else {}


def _of_driver(record: Record) -> Named:
    """Name the compiler in the driver of an OpenCL or Vulkan case."""
    backend = record.provenance.get("backend")
    device: Device | None = None
    if backend == "opencl" and (device := record.provenance.get("device")):
        platform = device["platform"]
        name = next((n for word, n in _OPENCL_PLATFORMS.items() if word in platform), platform)
    elif backend == "vulkan" and (device := record.about.get("adapter")):
        name = "Mesa" if "Mesa" in device["driver"] else f"{device['compiler']} Vulkan"
    else:
        return {}
    version = re.search(r"\d+(\.\d+){0,3}", device["driver"])
    llvm = re.search(r"LLVM (\d[\d.]*)", f"{device['compiler']} {device['driver']}")
    return {name: version[0] if version else ""} | ({"LLVM": llvm[1]} if llvm else {})


def stack_changes(a: Record, b: Record) -> list[str]:
    """Describe how B's stack differs from A's, such as `cuBLAS 12.9.2 → 13.1.0`."""
    old, new = (stack.compilers | stack.libraries for stack in map(stack_of, (a, b)))
    changes = [
        f"{name} {version} → {new[name]}"
        for name, version in old.items()
        if version and new.get(name) and version != new[name]
    ]
    # A record of an earlier release, or of a failure, may lack a name that its case did use.
    if any(record.compilers is None or record.status not in WITH_FIGURES for record in (a, b)):
        return changes
    only_a = as_text({name: version for name, version in old.items() if name not in new})
    only_b = as_text({name: version for name, version in new.items() if name not in old})
    if only_a and only_b:
        return [f"{only_a} → {only_b}", *changes]
    if only_a or only_b:
        changes.append(f"{only_a or only_b} in {'A' if only_a else 'B'} only")
    return changes
