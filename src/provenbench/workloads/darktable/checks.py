"""Checks that an export is correct, and that it ran on the device that its row names."""

import math

import numpy as np

from provenbench.model.workload import Wrong
from provenbench.workloads.arrays import Array
from provenbench.workloads.darktable.program import ListedDevice, Log

MIN_PSNR_DB = 45
_TILE, _MIN_TILE_DB = 16, 20
_BORDER = 16  # darktable's two demosaicers treat the outermost pixels differently by design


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
    image_db, worst_tile_db = (
        -10 * math.log10(max(float(v), 1e-20)) for v in (inner.mean(), tiles.max())
    )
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
        names = [listed.name for listed in log.devices if listed.index in log.used]
        raise Wrong(
            f"darktable ran on {', '.join(names) or 'an unnamed device'}, not {device.name}"
        )
    if len(log.pipelines_ms) != 1 or not log.modules or log.pipelines_ms[0] <= 0:
        raise Wrong("darktable's log does not give the time of exactly one pipeline")
