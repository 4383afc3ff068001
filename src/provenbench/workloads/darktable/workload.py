"""The `darktable` workload. Its times are those that darktable logs."""

import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import replacing
from provenbench.model.axes import Value
from provenbench.model.measurement import Measurement
from provenbench.model.workload import Wrong
from provenbench.worker.timing.sampling import SelfTimed
from provenbench.workloads.arrays import Array
from provenbench.workloads.darktable import checks, histories, raw
from provenbench.workloads.darktable.axes import size_of
from provenbench.workloads.darktable.program import (
    ListedDevice,
    Log,
    Program,
    forcing_settings,
    listing_settings,
)

T = TypeVar("T")
_XMP_REFUSAL = re.compile(r"(?m)^.*(can't open XMP|version mismatch|\[exiv2\]).*")


class Darktable(SelfTimed):
    """An export by `darktable-cli`, checked against the same export on the CPU."""

    image, history, path = "small", "light", "cpu"

    @property
    def backend(self) -> str:  # type: ignore[override]
        return "opencl" if self.path == "opencl" else "numpy"

    def setup(self, device: Any) -> None:
        self._program = Program(device.program("darktable-cli"))
        if self.path == "cpu":
            device.name_device(None, f"darktable {self._program.version}")
        self._image, self._history = self._files(self.image, self.history)

    def measure(self) -> Measurement:
        inputs = [path_digest(self._image), path_digest(self._history)]
        reference = self._once(inputs, self._reference)
        device = self._once("device", self._find_device) if self.path == "opencl" else None
        settings = {}
        if device:
            settings = listing_settings(self.device.info["platform"]) | forcing_settings(device)
        pixels, log = self._program.export(self._image, self._history, settings)
        checks.require_device(log, device)
        psnr = checks.psnr_db(pixels, reference)
        modules = {f"module:{name}": module for name, module in log.modules.items()}
        return {
            "samples": {"pipeline": log.pipelines_ms} | {n: [m.ms] for n, m in modules.items()},
            "error_over_bound": 10 ** ((checks.MIN_PSNR_DB - psnr) / 20),
            "about": {
                "method": "printed by darktable",
                "reference": digest(inputs),
                "operands": {"export": list(pixels.shape), "modules": sorted(log.modules)},
                "details": {"darktable": self._program.version, **(_on_cpu(log) if device else {})},
                "part_details": {
                    name: {"ran_on": "opencl" if m.on_device else "cpu"}
                    | ({"tiled": True} if m.tiled else {})
                    for name, m in modules.items()
                },
                "columns": {"cpu_module_share": _cpu_share(log)} if device else {},
            },
        }

    def _files(self, image: str, history: str) -> tuple[Path, Path]:
        """Return the paths of an image and a history, each generated or in the study."""
        if size := size_of(image):
            raw_file = self._generated(f"{image}.dng", lambda: raw.dng(*size))
        else:
            raw_file = self.device.file(image)
        if history not in histories.HISTORIES:
            return raw_file, self.device.file(history)
        return raw_file, self._generated(f"{history}.xmp", lambda: histories.xmp(history).encode())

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
        pixels, log = self._program.export(self._image, self._history, {})
        checks.require_device(log, None)
        checks.require_picture(pixels, "the CPU's export")
        # darktable silently skips a history, or a step of a history, that it cannot read.
        if missing := histories.HISTORIES.get(self.history, {}).keys() - log.modules.keys():
            raise Wrong(f"darktable left out {', '.join(sorted(missing))} of the history")
        if refusal := _XMP_REFUSAL.search(self._program.output):
            raise Wrong(f"darktable could not apply the history: `{refusal[0][:200]}`")
        if (size := size_of(self.image)) and self.history in histories.HISTORIES:
            checks.require_scene(pixels, raw.scene(*size))
        return pixels

    def _find_device(self) -> ListedDevice:
        """Find the target's device in darktable's list, with the index that it has once enabled."""
        info, tiny = self.device.info, self._files("64x64", "light")

        def find(settings: dict[str, str]) -> ListedDevice:
            _, log = self._program.export(*tiny, listing_settings(info["platform"]) | settings)
            named = [d for d in log.devices if d.name.strip() == info["name"]]
            matching = [d for d in named if info["platform"] in d.platform]
            if len(matching) > 1:
                self.skip("darktable cannot tell identical cards apart; hide the others with `env`")
            if not matching:
                self.skip(f"darktable does not accept {info['name']}; `darktable-cltest` says why")
            return matching[0]

        device = find({})
        forcing = forcing_settings(device)
        if info["type"] == "cpu" and device.key not in forcing:
            self.skip(
                f"darktable disables CPU devices, and version {device.settings_version} of its "
                "device settings is too new for provenbench to enable one"
            )
        return find(forcing)


def _cpu_share(log: Log) -> float:
    return sum(not module.on_device for module in log.modules.values()) / len(log.modules)


def _on_cpu(log: Log) -> dict[str, Value]:
    names = [name for name, module in log.modules.items() if not module.on_device]
    return {"on_cpu": f"{len(names)} of {len(log.modules)} modules ({' '.join(names) or 'none'})"}
