"""An environment's folders in the user's cache. Each is built once, and again if it is damaged."""

import contextlib
import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from provenbench.environments import image, seals
from provenbench.environments.lockfile import Pinned
from provenbench.files.digests import digest
from provenbench.files.disk import locked
from provenbench.files.layout import cache
from provenbench.files.machine_lock import slurm_node


@dataclass(frozen=True)
class Folder:
    path: Path
    what: str
    fill: Callable[[Path], None]

    def build(self) -> None:
        # The path may be written into the files, so it is built in place and sealed at the end.
        with locked(self.path.parent):
            if (changed := seals.changed_files(self.path)) == []:
                return
            why = f" again, since its cached {changed[0]} was damaged" if changed else ""
            logging.getLogger(__name__).info("Building %s%s", self.what, why)
            seals.path_of(self.path).unlink(missing_ok=True)
            empty(self.path.parent)
            self.fill(self.path)
            seals.seal(self.path)


def empty(home: Path) -> None:
    """Of what a killed build left."""
    for folder in filter(Path.is_dir, home.iterdir()):
        shutil.rmtree(folder)


def packages_folder(environment: Pinned, *, mounted: bool) -> Folder:
    """The conda and pip packages: to run where they lie, or to be mounted in a container."""

    def fill(path: Path) -> None:
        from provenbench.environments.install import install

        install(environment.packages, path, image.PREFIX if mounted else path)

    name = environment.part_digest("conda", "pip") + "-mounted" * mounted
    what = f"the packages of {environment.name}" if mounted else f"{environment.name} as a prefix"
    return Folder(cache() / "environments" / name / "env", what, fill)


def system_folder(environment: Pinned) -> Folder:
    """The root file system that the packages are mounted in."""

    def fill(path: Path) -> None:
        from provenbench.environments import debian_tree

        if environment.packages.debian:
            debian_tree.unpack(environment.packages.debian, path)
        else:
            image.write_skeleton(path)

    home = cache() / "environments" / f"{environment.part_digest('debian')}-{image.MACHINE}"
    return Folder(home / "root", f"the system of {environment.name}", fill)


def compiled_folder(environment: Pinned, runtime: str) -> Path:
    """Kernels and bytecode are cached apart, so that running never changes an environment.

    Each node of a cluster has its own, since a lock on a shared disk may not reach the others.
    """
    node = f"@{digest(slurm_node())[:8]}" if slurm_node() else ""
    return cache() / "compiled" / f"{environment.digest[:16]}-{runtime}{node}"


@contextlib.contextmanager
def sound(compiled: Path) -> Iterator[None]:
    """A damaged kernel would crash its case, and be stored as the workload's fault."""
    # What another job is writing at this moment is no damage.
    with contextlib.suppress(BlockingIOError), locked(compiled, wait=False):
        for name in seals.changed_files(compiled) or ():
            (compiled / name).unlink(missing_ok=True)
    with locked(compiled, shared=True):
        try:
            yield
        finally:
            seals.seal(compiled)
