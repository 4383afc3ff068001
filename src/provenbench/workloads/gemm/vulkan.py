"""The built-in GEMM in WGSL. A route's packing and launches are all inside its time."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from provenbench.model.workload import Skip
from provenbench.worker.backends.wgsl import folded
from provenbench.workloads.gemm.launching import Launching
from provenbench.workloads.gemm.route import Route, Shape, ceil_div
from provenbench.workloads.gemm.vulkan_routes import routes

_FORMS = {"fp32": 0, "fp16": 1, "bf16": 2}
_FOLDER = Path(__file__).parent


def _routes(device: Any, shape: Shape) -> Iterator[Route]:
    usable = {"cooperative-matrix", "shader-f16"} <= device.features
    adapter = device.info | {"local_bytes": device.gpu.limits["max-compute-workgroup-storage-size"]}
    return routes(shape.upright, adapter | ({} if usable else {"matrix_sides": []}))


def candidates(device: Any, shape: Shape) -> Iterator[Mapping[str, Any]]:
    return (route.settings for route in _routes(device, shape))


class Product(Launching):
    """The WGSL kernel on the tuned route, or else on the default one."""

    def __init__(self, device: Any, shape: Shape, tuned: Mapping[str, Any]) -> None:
        if shape.precision not in _FORMS:
            raise Skip(f"the Vulkan product has no {shape.precision.upper()} form")
        route = next((r for r in _routes(device, shape) if not tuned or r.settings == tuned), None)
        if route is None:
            raise Skip("the tuned route does not fit this adapter; tune again")
        self._device, self._route, self._swapped = device, route, shape.upright != shape
        shape = self._shape = shape.upright
        constants = {"M": shape.m, "N": shape.n, "K": shape.k, "FORM": _FORMS[shape.precision]}
        constants |= route.parameters | {"GROUPS": route.tiles * route.split}
        self._scratch_bytes = [4 * route.split * shape.m * shape.n] if route.split > 1 else []
        name = f"vulkan-{route.kernel}"
        text = (_FOLDER / f"{name}.wgsl").read_text("utf-8")
        if route.kernel == "matrix":
            constants |= self._packing()
            self._pack = self._build((_FOLDER / "vulkan-pack.wgsl").read_text("utf-8"), constants)
        device.check_buffers([*self._scratch_bytes, 0])
        self._program = self._build(_unrolled(text, route.parameters), constants)
        self.details = route.details(name, shape.precision)

    def _build(self, text: str, constants: Mapping[str, int]) -> Any:
        # Rows that start at a multiple of four elements are read as vectors.
        aligned = self._shape.k % 4 == 0
        form = "aligned" if aligned and self._shape.precision == "fp32" else "any"
        loads = (_FOLDER / f"vulkan-loads-{form}.wgsl").read_text("utf-8")
        unsigned = {name: f"{value}u" for name, value in constants.items()}
        return self._device.build(text.replace("// LOADS", loads), unsigned, checked=False)

    def _packing(self) -> dict[str, int]:
        shape, given = self._shape, self._route.parameters
        tile_m, tile_n = (
            given["SIDE"] * given[f"FRAGMENTS_{s}"] * given[f"WARPS_{s}"] for s in "MN"
        )
        rows = ceil_div(shape.m, tile_m) * tile_m, ceil_div(shape.n, tile_n) * tile_n
        steps, self._rows = ceil_div(shape.k, given["SIDE"]), sum(rows)
        self._scratch_bytes = [2 * self._rows * steps * given["SIDE"]]
        return {"ROWS_A": rows[0], "ROWS_B": rows[1], "STEPS": steps}

    def allocate(self) -> None:
        self._scratch = list(map(self._device.empty, self._scratch_bytes))

    def bound(self, a: Any, b: Any, c: Any) -> Callable[[], object]:
        return functools.partial(self._device.launch, *self._kernels(a, b, c))

    def recorded(self, a: Any, b: Any, c: Any) -> Any:
        return self._device.recorded(*self._kernels(a, b, c))

    def _kernels(self, a: Any, b: Any, c: Any) -> list[Any]:
        route, program, scratch = self._route, self._program, self._scratch
        a, b, groups = *((b, a) if self._swapped else (a, b)), folded(route.tiles * route.split)
        if route.kernel == "matrix":
            pack = self._pack.kernel("pack", folded(self._rows // 8), a, b, *scratch)
            return [pack, program.kernel("gemm", groups, *scratch, c)]
        if route.split == 1:
            return [program.kernel("gemm", groups, a, b, c)]
        add_up = program.kernel("add_up", folded(ceil_div(c.size, 64)), None, None, *scratch, c)
        return [program.kernel("gemm", groups, a, b, *scratch), add_up]


def _unrolled(text: str, parameters: Mapping[str, int]) -> str:
    """Expand a kernel's templates, since WGSL cannot unroll or index cooperative matrices.

    A line with $i, $j or $e is repeated for each fragment or element. A run of lines with $k is
    repeated for each step along K.
    """
    counts = {"$e": 4, "$k": parameters.get("DEPTH", 0)}
    for name, side in ("$i", "M"), ("$j", "N"):
        counts[name] = parameters.get(f"FRAGMENTS_{side}") or parameters.get(f"ITEM_{side}", 0) // 4

    def each(match: re.Match[str], name: str) -> str:
        return "".join(match[0].replace(name, str(index)) for index in range(counts[name]))

    text = re.sub(r"(?m)(^.*\$k.*\n)+", functools.partial(each, name="$k"), text)
    for name in ("$j", "$e", "$i"):
        text = re.sub(rf"(?m)^.*\{name}.*\n", functools.partial(each, name=name), text)
    return text.replace("$SIDE", str(parameters.get("SIDE")))
