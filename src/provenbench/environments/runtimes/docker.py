"""A lock as a Docker image. It runs as the caller, with no network and the source read-only."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import docker
import docker.errors
import requests
from docker.types import DeviceRequest, LogConfig, Mount

from provenbench import shipped
from provenbench.disk import locked
from provenbench.environments import image
from provenbench.environments.lockfile import Pinned
from provenbench.environments.runtimes import base
from provenbench.errors import MachineFault
from provenbench.layout import cache

_RECIPE = 2  # raise it when `image` packs the same lock differently
_PACKAGE = "/opt/provenbench"


@contextlib.contextmanager
def engine() -> Iterator[docker.DockerClient]:
    try:
        with contextlib.closing(docker.from_env(version="auto", timeout=600)) as client:
            if not client.api.base_url.startswith("http+docker://localhost"):
                raise MachineFault("DOCKER_HOST is another machine; a target needs a local engine")
            yield client
    except docker.errors.APIError as error:
        raise MachineFault(f"Docker refused: {error.explanation}") from None
    except (docker.errors.DockerException, requests.RequestException) as error:
        raise MachineFault(
            f"the Docker engine does not answer ({error}); start it, or set `runtime: prefix`"
        ) from None


def works() -> bool:
    try:
        with engine() as client:
            return bool(client.ping())
    except MachineFault:
        return False


def gpu_options(dev: Path = Path("/dev")) -> dict[str, Any]:
    """Passes this machine's GPUs through. The target's selector then picks one inside."""
    nodes = [node for node in (dev / "kfd", *sorted(dev.glob("dri/*"))) if node.is_char_device()]
    options: dict[str, Any] = {
        "devices": [f"{node}:/dev/{node.relative_to(dev)}:rw" for node in nodes],
        "mounts": [],
    }
    if (dev / "nvidiactl").exists():
        # NVIDIA's runtime mounts the host's OpenCL library, but not the file that registers it.
        icd = shipped.ROOT / "containers/nvidia.icd"
        options["mounts"] = [_mount(icd, image.PREFIX / "etc/OpenCL/vendors/nvidia.icd")]
        capabilities = [["gpu", "compute", "utility"]]
        options["device_requests"] = [DeviceRequest(count=-1, capabilities=capabilities)]
    return options


def _mount(source: Path, target: Path | str | None = None, *, writable: bool = False) -> Mount:
    return Mount(str(target or source), str(source), type="bind", read_only=not writable)


class Docker(base.Runtime):
    name = "docker"

    def __init__(self, environment: Pinned) -> None:
        self._environment = environment
        self.tag = f"provenbench-env:{environment.digest[:16]}-{_RECIPE}"

    def build(self) -> str:
        home = cache() / "images" / self._environment.digest[:16]
        with locked(home), engine() as client:
            with contextlib.suppress(docker.errors.ImageNotFound):
                return str(client.images.get(self.tag).id)
            from provenbench.environments.install import install

            logging.getLogger(__name__).info("Building %s as an image", self._environment.name)
            with tempfile.TemporaryDirectory(dir=home) as scratch:
                installed, layer = Path(scratch, "env"), Path(scratch, "layer.tar")
                install(self._environment.packages, installed, image.PREFIX)
                image.write_layer(installed, layer)
                loaded = client.images.load(image.loadable(layer, self.tag))  # type: ignore[arg-type]
            return str(loaded[0].id)

    def output(self, launch: base.Launch) -> Generator[bytes, None, None]:
        with engine() as client, launch.errors.open("wb", buffering=0) as errors:
            container = client.containers.create(self.tag, **self.options(launch))
            try:
                stream: Any = container.attach(stream=True, demux=True)
                container.start()
                for out, err in stream:
                    errors.write(err or b"")
                    yield out or b""
            finally:
                with contextlib.suppress(docker.errors.APIError):  # it may be removing itself
                    container.remove(force=True)

    def options(self, launch: base.Launch) -> dict[str, Any]:
        compiled = base.compiled_folder(self._environment, self.name)
        options = gpu_options() if launch.gpu else {"mounts": []}
        options["mounts"] += [
            _mount(shipped.PACKAGE, _PACKAGE),
            *map(_mount, dict.fromkeys(launch.readable)),
            *(_mount(path, writable=True) for path in (compiled, launch.scratch, *launch.writable)),
        ]
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) != os.cpu_count():
            options["cpuset_cpus"] = ",".join(map(str, cpus))
        if quota := launch.allowance.get("cpu_quota"):
            options["nano_cpus"] = int(min(quota, len(cpus)) * 1e9)
        if limit := launch.allowance.get("memory_limit_bytes"):
            options["mem_limit"] = limit
        return options | {
            "command": [f"{image.PREFIX}/bin/python", f"{_PACKAGE}/worker/boot.py", *launch.words],
            "environment": base.pinned_variables(image.PREFIX, compiled, launch),
            "user": f"{os.getuid()}:{os.getgid()}",
            "group_add": [str(group) for group in os.getgroups()],  # such as video and render
            "hostname": "provenbench",
            "network_mode": "none",
            "read_only": True,
            "tmpfs": {"/tmp": "exec,mode=1777"},
            "security_opt": ["no-new-privileges"],
            "log_config": LogConfig(type="none"),
            "labels": {"provenbench": "job"},
            "auto_remove": True,
        }
