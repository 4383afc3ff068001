"""Runs an environment with Apptainer, which needs no engine or root, and so suits clusters."""

import functools
import os
import shutil
import subprocess
from collections.abc import Generator
from pathlib import Path

from provenbench.environments.folders import PREFIX, packages_folder, system_folder
from provenbench.environments.lockfile import Pinned
from provenbench.environments.runtimes import base, nvidia
from provenbench.files import shipped
from provenbench.model.errors import MachineFault

_EXEC = ["apptainer", "--silent", "exec", "--userns", "--cleanenv", "--no-eval", "--no-home"]
_CONFINED = ["--containall", "--net", "--network", "none", "--no-privs"]
# Where `--nv` mounts the driver. The script that adds it to the path is only in Apptainer's images.
_NVIDIA_LIBRARIES = "/.singularity.d/libs"


def _mount(source: Path, target: Path | str | None = None, *, writable: bool = False) -> str:
    """Format a `--mount` option, whose value is a line of CSV."""
    fields = ["type=bind", f"source={source}", f"destination={target or source}"]
    fields += [] if writable else ["ro"]
    quoted = ('"' + field.replace('"', '""') + '"' for field in fields)
    return f"--mount={','.join(quoted)}"


class Apptainer(base.PinnedRuntime):
    name = "apptainer"

    @classmethod
    @functools.cache
    def works(cls) -> bool:
        """Try Apptainer out, since only that shows whether the system allows user namespaces."""
        return bool(shutil.which("apptainer")) and not (
            subprocess.run([*_EXEC, "/", "true"], capture_output=True).returncode
        )

    @classmethod
    def refusal(cls, environment: Pinned) -> str | None:
        return "it is a Docker image" if environment.packages.image else None

    def build(self) -> None:
        if not shutil.which("apptainer"):
            raise MachineFault("`apptainer` is not on the PATH; load it, or set `runtime: prefix`")
        packages_folder(self._environment, mounted=True).build()
        system_folder(self._environment).build()

    def output(self, launch: base.Launch) -> Generator[bytes, None, None]:
        packages = packages_folder(self._environment, mounted=True).path
        variables = self.variables(PREFIX, launch)
        words = [*_EXEC, "--no-mount", "cwd,hostfs,bind-paths", "--pwd", "/"]
        words += [_mount(packages, PREFIX), _mount(shipped.PACKAGE, base.PACKAGE_MOUNT)]
        words += map(_mount, launch.all_readable)
        words += [_mount(path, writable=True) for path in self.writable(launch)]
        if launch.confinement:
            words += _CONFINED
            for name in ("dev", "proc", "sys"):  # `--containall` makes no mount points for these
                (system_folder(self._environment).path / name).mkdir(exist_ok=True)
            study = launch.study
            if study and not any(path.is_relative_to(study) for path in launch.all_readable):
                (empty := launch.scratch / "empty").mkdir(exist_ok=True)
                words.append(_mount(empty, study))
            if launch.gpu:  # `--nv` adds NVIDIA's
                words += [_mount(n) for name in ("kfd", "dri") for n in nvidia.DEV.glob(name)]
        if self.gets_nvidia(launch):
            words.append("--nv")
            searched = variables.get("LD_LIBRARY_PATH"), _NVIDIA_LIBRARIES
            variables["LD_LIBRARY_PATH"] = ":".join(filter(None, searched))
            if vendors := nvidia.vendors_to_extend(variables):
                copy = nvidia.vendors_with_nvidia(self._environment, vendors, launch.scratch)
                variables["OCL_ICD_VENDORS"] = str(copy)
        words.append(str(system_folder(self._environment).path))
        # Apptainer takes every variable but HOME under this prefix, and adds to the PATH.
        words += [f"{PREFIX}/bin/env", *(f"{n}={variables.pop(n)}" for n in ("HOME", "PATH"))]
        outer = {n: v for n, v in os.environ.items() if not n.startswith(("APPTAINER", "SINGUL"))}
        if launch.confinement:  # the worker could read the rest from /proc/1/environ
            outer = {n: v for n, v in outer.items() if n in ("PATH", "HOME", "LD_LIBRARY_PATH")}
        outer |= {f"APPTAINERENV_{name}": value for name, value in variables.items()}
        yield from base.local_output(words + base.words_in_container(launch), outer, launch)
