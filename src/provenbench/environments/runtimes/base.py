"""What every runtime does: build an environment, and run a worker module in it."""

import abc
import json
import subprocess
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from provenbench.environments.lockfile import Pinned
from provenbench.errors import MachineFault
from provenbench.layout import cache


@dataclass(frozen=True)
class Launch:
    words: Sequence[str]
    """A worker module, and its arguments."""
    scratch: Path
    variables: Mapping[str, str]
    """The target's own."""
    readable: Sequence[Path] = ()
    gpu: bool = False
    allowance: Mapping[str, Any] = field(default_factory=dict)
    """The caller's share of the machine, which a container would not inherit."""
    writable: Sequence[Path] = ()

    @property
    def errors(self) -> Path:
        return self.scratch / "stderr"


class Runtime(abc.ABC):
    name: str

    @abc.abstractmethod
    def build(self) -> str | None:
        """Builds the environment unless it is there. Returns the image's id, if it has one."""

    @abc.abstractmethod
    def output(self, launch: Launch) -> Generator[bytes, None, None]:
        """Runs the worker to its end. Closing the generator stops it."""

    def events(self, launch: Launch) -> Generator[dict[str, Any], None, None]:
        rest = b""
        with closing(self.output(launch)) as chunks:
            for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                # Drivers print what they like.
                yield from (json.loads(line) for line in lines if line.startswith(b'{"event"'))


def stopped_early(launch: Launch, what: str) -> MachineFault:
    said = launch.errors.read_text(errors="replace").strip() if launch.errors.exists() else ""
    return MachineFault(f"{what} stopped early: {said[-1500:] or 'it printed nothing'}")


def local_output(
    words: Sequence[str], variables: Mapping[str, str], errors: Path
) -> Iterator[bytes]:
    with (
        errors.open("wb") as log,
        subprocess.Popen(
            words, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        try:
            yield from process.stdout or ()
        finally:
            process.terminate()


def compiled_folder(environment: Pinned, runtime: str) -> Path:
    """Kernels and bytecode are cached apart, so that running never changes an environment."""
    folder = cache() / "compiled" / f"{environment.digest[:16]}-{runtime}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def pinned_variables(prefix: Path, compiled: Path, launch: Launch) -> dict[str, str]:
    """All that a pinned environment gets. Nothing is inherited."""
    return {
        "PATH": f"{prefix}/bin:/usr/bin:/bin",
        "HOME": str(launch.scratch),
        "TMPDIR": str(launch.scratch),
        "USER": "provenbench",
        "LANG": "C.UTF-8",
        "OCL_ICD_VENDORS": f"{prefix}/etc/OpenCL/vendors",
        "XDG_CACHE_HOME": str(compiled),
        "CUDA_CACHE_PATH": str(compiled / "nvidia"),
        "PYTHONPYCACHEPREFIX": str(compiled / "python"),
        "PYTHONNOUSERSITE": "1",
        **launch.variables,
    }
