"""The `darktable` workload. Its times are darktable's own, from its log."""

import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import replacing
from provenbench.model.workload import Wrong
from provenbench.worker.timing.sampling import SelfTimed
from provenbench.workloads.darktable import histories, raw, verdicts
from provenbench.workloads.darktable.axes import size_of
from provenbench.workloads.darktable.log import Device, Log
from provenbench.workloads.darktable.program import Program, forcing, listing

T = TypeVar("T")


class Darktable(SelfTimed):
    image, history, path = "small", "light", "cpu"

    @property
    def backend(self) -> str:  # type: ignore[override]
        return "opencl" if self.path == "opencl" else "numpy"

    def setup(self, device: Any) -> None:
        self._program = Program(device.program("darktable-cli"))
        if self.path == "cpu":
            device.name_device(None, f"darktable {self._program.version}")
        self._image, self._history = self._files(self.image, self.history)

    def measure(self) -> dict[str, Any]:
        inputs = [path_digest(self._image), path_digest(self._history)]
        reference = self._once(inputs, self._reference)
        device = self._once("device", self._find_device) if self.path == "opencl" else None
        settings = listing(self.device.info["platform"]) | forcing(device) if device else {}
        pixels, log = self._program.export(self._image, self._history, settings)
        verdicts.require_place(log, device)
        psnr = verdicts.psnr_db(pixels, reference)
        modules = {f"module:{name}": module for name, module in log.modules.items()}
        return {
            "samples": {"pipeline": log.pipelines_ms} | {n: [m.ms] for n, m in modules.items()},
            "error_over_bound": 10 ** ((verdicts.LEAST_PSNR_DB - psnr) / 20),
            "about": {
                "method": "printed by darktable",
                "reference": digest(inputs),
                "operands": {"export": list(pixels.shape), "modules": sorted(log.modules)},
                "details": {"darktable": self._program.version} | (_on_cpu(log) if device else {}),
                "part_details": {
                    name: {"ran_on": "opencl" if m.on_device else "cpu"}
                    | ({"tiled": True} if m.tiled else {})
                    for name, m in modules.items()
                },
                "columns": {"cpu_module_share": _cpu_share(log)} if device else {},
            },
        }

    def _files(self, image: str, history: str) -> tuple[Path, Path]:
        files = []
        for name, suffix, make in (
            (image, "dng", (size := size_of(image)) and (lambda: raw.dng(*size))),
            (
                history,
                "xmp",
                history in histories.HISTORIES and (lambda: histories.xmp(history).encode()),
            ),
        ):
            path = self.device.scratch / f"{name}.{suffix}" if make else self.device.file(name)
            if make and not path.exists():
                with replacing(path) as partial:
                    partial.write_bytes(make())
            files.append(path)
        return files[0], files[1]

    def _once(self, name: object, make: Callable[[], T]) -> T:
        """Kept for the job's later processes."""
        path = self.device.scratch / f"darktable-{digest(name)}"
        if not path.exists():
            with replacing(path) as partial:
                partial.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())  # type: ignore[no-any-return]

    def _reference(self) -> verdicts.Pixels:
        pixels, log = self._program.export(self._image, self._history, {})
        verdicts.require_place(log, None)
        verdicts.require_picture(pixels, "the CPU's export")
        # darktable passes over a history, or a step of one, that it cannot read.
        if missing := histories.HISTORIES.get(self.history, {}).keys() - log.modules.keys():
            raise Wrong(f"darktable left out {', '.join(sorted(missing))} of the history")
        if refusal := re.search(
            r"(?m)^.*(can't open XMP|version mismatch|\[exiv2\]).*", self._program.said
        ):
            raise Wrong(f"darktable could not apply the history: `{refusal[0][:200]}`")
        if (size := size_of(self.image)) and self.history in histories.HISTORIES:
            verdicts.require_scene(pixels, raw.scene(*size))
        return pixels

    def _find_device(self) -> Device:
        """The target's, as darktable numbers it once it is allowed."""
        info, tiny = self.device.info, self._files("64x64", "light")

        def find(settings: dict[str, str]) -> Device:
            seen = self._program.export(*tiny, listing(info["platform"]) | settings)[1].devices
            found = [
                d for d in seen if d.name.strip() == info["name"] and info["platform"] in d.platform
            ]
            if len(found) > 1:
                self.skip("darktable cannot tell identical cards apart; hide the others with `env`")
            if not found:
                self.skip(f"darktable does not accept {info['name']}; `darktable-cltest` says why")
            return found[0]

        return find(forcing(find({})))


def _cpu_share(log: Log) -> float:
    return sum(not module.on_device for module in log.modules.values()) / len(log.modules)


def _on_cpu(log: Log) -> dict[str, str]:
    names = [name for name, module in log.modules.items() if not module.on_device]
    return {"on_cpu": f"{len(names)} of {len(log.modules)} modules ({' '.join(names) or 'none'})"}
