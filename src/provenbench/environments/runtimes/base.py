"""What every runtime does: build an environment, and run a worker module in it."""

import abc
import json
import subprocess
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from provenbench.environments import folders
from provenbench.environments.confinement import Confinement, local, restore_permissions
from provenbench.environments.folders import PREFIX
from provenbench.environments.gpus.drivers import HostDrivers, host_drivers
from provenbench.environments.lockfile import Pinned
from provenbench.files.places import Places
from provenbench.model.errors import MachineFault
from provenbench.model.events import Event
from provenbench.model.facts import Allowance
from provenbench.model.job import Container
from provenbench.model.judging import CANDIDATE_HOMES
from provenbench.worker.supervision import children

_DRIVERS = ("pocl", "intel-opencl", "intel-compute-runtime", "oclgrind")
_UNLIMITED = Allowance(cpu_quota=None, memory_limit_bytes=None)
PACKAGE_MOUNT = "/opt/provenbench"
_CANDIDATE_HOMES = "candidate-homes.json"


@dataclass(frozen=True)
class Launch:
    """How to start a worker: what it runs, and what it may see."""

    words: Sequence[str]
    """A worker module, and its arguments."""
    scratch: Path
    variables: Mapping[str, str]
    """The target's `env`."""
    readable: Sequence[Path] = ()
    gpu: bool = False
    allowance: Allowance = field(default_factory=_UNLIMITED.copy)
    """The caller's share of the machine, which a container would not inherit."""
    writable: Sequence[Path] = ()
    confinement: Confinement | None = None
    """Given for other people's code. It then says what is read, in place of `readable`."""
    study: Path | None = None
    """A confined worker's processes start in this folder, even if they may read nothing in it."""

    @property
    def all_readable(self) -> list[Path]:
        paths = self.confinement.readable if self.confinement else self.readable
        return [path for path in dict.fromkeys(paths) if path.exists()]

    @property
    def all_writable(self) -> list[Path]:
        homes = [self.home, *self.confinement.candidate_homes.values()] if self.confinement else []
        return list(dict.fromkeys([self.scratch, *self.writable, *homes]))

    @property
    def home(self) -> Path:
        """The folder in which a confined worker keeps compiled code."""
        return (self.confinement and self.confinement.lasting_home) or self.scratch

    @property
    def confined_variables(self) -> dict[str, str]:
        """The variables that tell a confined worker of its candidates' homes."""
        is_judging = self.confinement and self.confinement.candidate_homes
        return {CANDIDATE_HOMES: str(self.scratch / _CANDIDATE_HOMES)} if is_judging else {}

    @property
    def errors(self) -> Path:
        return self.scratch / "stderr"


def words_in_container(launch: Launch) -> list[str]:
    return [f"{PREFIX}/bin/python", f"{PACKAGE_MOUNT}/worker/boot.py", *launch.words]


class Runtime(abc.ABC):
    name: str

    @classmethod
    def works(cls) -> bool:
        """Tell whether this runtime can be used on this machine."""
        return True

    def require_confinement(self, *, is_judging: bool = False) -> None:
        """Raise a Problem unless this runtime can confine a worker on this machine."""
        return None

    def software(self, launch: Launch) -> list[Path]:
        """List the files of this machine that a confined worker reads as its environment."""
        return []

    def container_for_ranks(self, launch: Launch) -> Container | None:
        """Say how `srun` starts a rank in a container, if the runtime hides `srun`."""
        return None

    @abc.abstractmethod
    def build(self) -> str | None:
        """Build the environment unless it is there. Return the image's id, if it has one."""

    @abc.abstractmethod
    def output(self, launch: Launch) -> Generator[bytes, None, None]:
        """Run the worker and yield what it prints. Closing the generator stops it."""

    def events(self, launch: Launch) -> Generator[Event, None, None]:
        rest = b""
        with self._folders(launch), closing(self.output(launch)) as chunks:
            for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                # Drivers print what they like.
                yield from (json.loads(line) for line in lines if line.startswith(b'{"event"'))

    @contextmanager
    def _folders(self, launch: Launch) -> Iterator[None]:
        """Prepare the folders of a confined worker, and leave them fit to be deleted."""
        if not launch.confinement:
            yield
            return
        self.require_confinement(is_judging=bool(launch.confinement.candidate_homes))
        for folder in launch.all_writable:
            folder.mkdir(parents=True, exist_ok=True)
        homes = {name: str(home) for name, home in launch.confinement.candidate_homes.items()}
        (launch.scratch / _CANDIDATE_HOMES).write_text(json.dumps(homes))
        try:
            yield
        finally:
            restore_permissions(launch.scratch)


class LocalRuntime(Runtime):
    """A runtime whose workers are plain processes of this machine."""

    def require_confinement(self, *, is_judging: bool = False) -> None:
        local.require_confinement(is_judging=is_judging)

    def run(
        self, words: Sequence[str], variables: Mapping[str, str], launch: Launch
    ) -> Iterator[bytes]:
        if not launch.confinement:
            return local_output(words, variables, launch)
        readable = [*self.software(launch), *launch.all_readable]
        folders = [launch.study] if launch.study else []
        plan = local.plan_of(words, variables, readable, launch.all_writable, folders)
        return local.output(plan, launch.errors)


def stopped_early(launch: Launch, what: str) -> MachineFault:
    with Places([launch.scratch]).held(launch.errors) as errors:
        said = errors.read_text(errors="replace").strip() if errors else ""
    return MachineFault(f"{what} stopped early: {said[-1500:] or 'it printed nothing'}")


def local_output(
    words: Sequence[str], variables: Mapping[str, str], launch: Launch
) -> Iterator[bytes]:
    """Run a worker as a child of this process, and yield what it prints."""
    with (
        launch.errors.open("wb") as log,
        subprocess.Popen(
            words,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            # A supervisor must survive a SIGKILL to our group, to end what it has started.
            start_new_session=launch.words[0] != "discovery.probe",
        ) as process,
        children.spared(process.pid),
    ):
        try:
            yield from process.stdout or ()
        finally:
            process.terminate()


class PinnedRuntime(Runtime):
    """A runtime for a locked environment, as opposed to `host`."""

    is_container = True

    def __init__(self, environment: Pinned) -> None:
        self._environment = environment

    @classmethod
    def refusal(cls, environment: Pinned) -> str | None:
        """Say why this runtime cannot run the environment, if it cannot."""
        return None

    @property
    def compiled(self) -> Path:
        return folders.compiled_folder(self._environment, self.name)

    def events(self, launch: Launch) -> Generator[Event, None, None]:
        with nullcontext() if launch.confinement else folders.using_compiled(self.compiled):
            yield from super().events(launch)

    def writable(self, launch: Launch) -> list[Path]:
        """List the folders that a container may write. Confined code gets no shared cache."""
        return [*([] if launch.confinement else [self.compiled]), *launch.all_writable]

    def host_drivers(self, launch: Launch) -> HostDrivers:
        """Lay out the host's GPU drivers for a worker. A worker that wants no GPU gets none."""
        folder = launch.scratch / "gpu-drivers"
        if not launch.gpu:
            return HostDrivers(folder)
        drivers = host_drivers(self._environment, folder, in_container=self.is_container)
        drivers.lay_out(mounted=self.is_container)
        return drivers

    def vendors_on_host(self, vendors: Path) -> Path:
        """Say where this process finds what a container sees as the folder `vendors`."""
        if vendors.is_relative_to(PREFIX):
            packages = folders.packages_folder(self._environment, mounted=True)
            return packages.path / vendors.relative_to(PREFIX)
        return folders.system_folder(self._environment).path / vendors.relative_to("/")

    def variables(self, prefix: Path, launch: Launch, system_path: str = "") -> dict[str, str]:
        """Return all of the worker's environment variables. None is inherited."""
        environment = self._environment
        compiled = launch.home / self.compiled.name if launch.confinement else self.compiled
        has_driver = any(p.name.startswith(_DRIVERS) for p in environment.packages.conda)
        drivers = prefix if has_driver or not environment.has_system else ""
        # Without the second variable, Vulkan would load the layers that the host has installed.
        vulkan = {"VK_DRIVER_FILES": f"{prefix}/share/vulkan/icd.d"}
        vulkan["VK_LOADER_LAYERS_DISABLE"] = "~implicit~"
        system = "/usr/bin:/bin" if self.is_container else ""
        return {
            "PATH": ":".join(filter(None, (system_path, f"{prefix}/bin", system))),
            "HOME": str(launch.scratch),
            "TMPDIR": str(launch.scratch),
            "USER": "provenbench",
            "LANG": "C.UTF-8",
            "OCL_ICD_VENDORS": f"{drivers}/etc/OpenCL/vendors",
            **({} if environment.has_system else vulkan),
            "XDG_CACHE_HOME": str(compiled),
            "CUDA_CACHE_PATH": str(compiled / "nvidia"),
            "PYTHONPYCACHEPREFIX": str(compiled / "python"),
            "PYTHONNOUSERSITE": "1",
            **environment.definition.variables(prefix),
            **launch.variables,
            **launch.confined_variables,
        }
