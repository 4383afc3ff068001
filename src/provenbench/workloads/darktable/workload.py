"""The `darktable` workload, and the checks of an export. The times come from darktable's log."""

import math
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import replacing
from provenbench.model.axes import Value
from provenbench.model.measurement import Measurement
from provenbench.model.workload import Wrong
from provenbench.worker.timing.sampling import SelfTimed
from provenbench.workloads.arrays import Array
from provenbench.workloads.darktable import program, raw
from provenbench.workloads.darktable.axes import HISTORIES, size_of, xmp
from provenbench.workloads.darktable.program import DarktableCli, ListedDevice, Log

T = TypeVar("T")
_XMP_REFUSAL = re.compile(r"(?m)^.*(can't open XMP|version mismatch|\[exiv2\]).*")
MIN_PSNR_DB = 45
_TILE, _MIN_TILE_DB = 16, 20
_BORDER = 16  # darktable's two demosaicers treat the outermost pixels differently by design


class Darktable(SelfTimed):
    """An export by `darktable-cli`, checked against the same export on the CPU."""

    image, history, path = "small", "light", "cpu"

    @property
    def backend(self) -> str:  # type: ignore[override]
        return "opencl" if self.path == "opencl" else "numpy"

    def setup(self, device: Any) -> None:
        self._cli = DarktableCli(device.program("darktable-cli"))
        if self.path == "cpu":
            device.name_device(None, f"darktable {self._cli.version}")
        self._image, self._history = self._files(self.image, self.history)

    def measure(self) -> Measurement:
        inputs = [path_digest(self._image), path_digest(self._history)]
        reference = self._once(inputs, self._reference)
        device = self._once("device", self._find_device) if self.path == "opencl" else None
        settings = {}
        if device:
            settings = program.listing_settings(self.device.info["platform"])
            settings |= program.forcing_settings(device)
        pixels, log = self._cli.export(self._image, self._history, settings)
        require_device(log, device)
        psnr = psnr_db(pixels, reference)
        modules = {f"module:{name}": module for name, module in log.modules.items()}
        details: dict[str, Value] = {"darktable": self._cli.version}
        on_cpu = [name for name, module in log.modules.items() if not module.on_device]
        if device:
            names = " ".join(on_cpu) or "none"
            details["on_cpu"] = f"{len(on_cpu)} of {len(modules)} modules ({names})"
        return {
            "samples": {"pipeline": log.pipelines_ms} | {n: [m.ms] for n, m in modules.items()},
            "error_over_bound": 10 ** ((MIN_PSNR_DB - psnr) / 20),
            "about": {
                "method": "printed by darktable",
                "reference": digest(inputs),
                "operands": {"export": list(pixels.shape), "modules": sorted(log.modules)},
                "details": details,
                "part_details": {
                    name: {"ran_on": "opencl" if m.on_device else "cpu"}
                    | ({"tiled": True} if m.tiled else {})
                    for name, m in modules.items()
                },
                "columns": {"cpu_module_share": len(on_cpu) / len(modules)} if device else {},
            },
        }

    def _files(self, image: str, history: str) -> tuple[Path, Path]:
        """Return the paths of an image and a history, each generated or in the study."""
        if size := size_of(image):
            raw_file = self._generated(f"{image}.dng", lambda: raw.dng(*size))
        else:
            raw_file = self.device.file(image)
        if history not in HISTORIES:
            return raw_file, self.device.file(history)
        return raw_file, self._generated(f"{history}.xmp", lambda: xmp(history).encode())

    def _generated(self, name: str, make: Callable[[], bytes]) -> Path:
        path: Path = self.device.scratch / name
        if not path.exists():
            with replacing(path) as partial:
                partial.write_bytes(make())
        return path

    def _once(self, name: object, make: Callable[[], T]) -> T:
        """Compute a value in the job's first process, and read it back in later processes."""
        path = self._generated(f"darktable-{digest(name)}", lambda: pickle.dumps(make()))
        return pickle.loads(path.read_bytes())  # type: ignore[no-any-return]

    def _reference(self) -> Array:
        pixels, log = self._cli.export(self._image, self._history, {})
        require_device(log, None)
        require_picture(pixels, "the CPU's export")
        # darktable silently skips a history, or a step of a history, that it cannot read.
        if missing := HISTORIES.get(self.history, {}).keys() - log.modules.keys():
            raise Wrong(f"darktable left out {', '.join(sorted(missing))} of the history")
        if refusal := _XMP_REFUSAL.search(self._cli.output):
            raise Wrong(f"darktable could not apply the history: `{refusal[0][:200]}`")
        if (size := size_of(self.image)) and self.history in HISTORIES:
            require_scene(pixels, raw.scene(*size))
        return pixels

    def _find_device(self) -> ListedDevice:
        """Find the target's device in darktable's list, with the index that it has once enabled."""
        info, tiny = self.device.info, self._files("64x64", "light")
        listing = program.listing_settings(info["platform"])

        def find(settings: dict[str, str]) -> ListedDevice:
            _, log = self._cli.export(*tiny, listing | settings)
            named = [d for d in log.devices if d.name.strip() == info["name"]]
            matching = [d for d in named if info["platform"] in d.platform]
            if len(matching) > 1:
                self.skip("darktable cannot tell identical cards apart; hide the others with `env`")
            if not matching:
                self.skip(f"darktable does not accept {info['name']}; `darktable-cltest` says why")
            return matching[0]

        device = find({})
        forcing = program.forcing_settings(device)
        if info["type"] == "cpu" and device.key not in forcing:
            self.skip(
                f"darktable disables CPU devices, and version {device.settings_version} of its "
                "device settings is too new for provenbench to enable one"
            )
        return find(forcing)


def require_picture(pixels: Array, label: str) -> None:
    """Raise Wrong if an image is flat or has pixels that are not finite."""
    if not np.isfinite(pixels).all():
        raise Wrong(f"{label} has pixels that are not finite")
    if np.ptp(pixels, axis=(0, 1)).max() < 1e-3:
        raise Wrong(f"{label} is {'all black' if pixels.max() < 1e-3 else 'one flat colour'}")


def require_scene(pixels: Array, scene: Array) -> None:
    """Check the CPU's export, which is the reference, against the generated scene."""
    height, width = np.minimum(pixels.shape[:2], scene.shape[:2])
    for channel, name in enumerate(("red", "green", "blue")):
        pair = [image[:height:3, :width:3, channel].ravel() for image in (pixels, scene)]
        if not np.corrcoef(pair)[0, 1] > 0.8:
            raise Wrong(f"the {name} of the CPU's export does not show the generated scene")


def psnr_db(pixels: Array, reference: Array) -> float:
    """Return the PSNR. Raise Wrong if the image or any tile is too far from the reference."""
    if pixels.shape != reference.shape:
        raise Wrong(f"the export has the shape {pixels.shape}, and the CPU's {reference.shape}")
    require_picture(pixels, "the export")
    # Errors are relative to the picture's brightness, so that a dark picture cannot hide them.
    peak = float(np.quantile(reference[::4, ::4], 0.999)) or float(np.abs(reference).max())
    squares = np.square((pixels - reference) / peak).mean(axis=2)
    edge = min(_BORDER, min(squares.shape) // 4)
    tiles, inner = squares, squares[edge : -edge or None, edge : -edge or None]
    for axis in (0, 1):
        tiles = np.add.reduceat(tiles, range(0, tiles.shape[axis], _TILE), axis) / _TILE
    errors = inner.mean(), tiles.max()
    image_db, worst_tile_db = (-10 * math.log10(max(float(error), 1e-20)) for error in errors)
    if image_db < MIN_PSNR_DB or worst_tile_db < _MIN_TILE_DB:
        raise Wrong(
            f"the export differs from the CPU's: {image_db:.1f} dB, and {worst_tile_db:.1f} dB "
            f"in its worst tile, where {MIN_PSNR_DB} and {_MIN_TILE_DB} are required"
        )
    return image_db


def require_device(log: Log, device: ListedDevice | None) -> None:
    """Raise Wrong unless the log shows one pipeline on `device`, or on the CPU if it is None."""
    on_device = any(module.on_device for module in log.modules.values())
    if device is None and on_device:
        raise Wrong("darktable used OpenCL, although it was switched off")
    if device and (log.fall_backs or not on_device):
        log_line = f": `{log.fall_backs[0][:200]}`" if log.fall_backs else ""
        raise Wrong(f"darktable fell back from OpenCL to the CPU{log_line}")
    if device and log.used != {device.index}:
        names = ", ".join(listed.name for listed in log.devices if listed.index in log.used)
        raise Wrong(f"darktable ran on {names or 'an unnamed device'}, not {device.name}")
    if len(log.pipelines_ms) != 1 or not log.modules or log.pipelines_ms[0] <= 0:
        raise Wrong("darktable's log does not give the time of exactly one pipeline")
