"""Runs an environment with Apptainer, which needs no engine or root, and so suits clusters."""

import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

from provenbench.environments.folders import PREFIX, packages_folder, system_folder
from provenbench.environments.lockfile import Pinned
from provenbench.environments.runtimes import base
from provenbench.files import shipped
from provenbench.model.errors import MachineFault
from provenbench.model.job import Container

_EXEC = ["apptainer", "--silent", "exec", "--userns", "--cleanenv", "--no-eval", "--no-home"]
_ONLY_LISTED_MOUNTS = ["--no-mount", "cwd,hostfs,bind-paths", "--pwd", "/"]
_CONFINED = ["--containall", "--net", "--network", "none", "--no-privs"]
_HOST_SYSTEM = ("bin", "lib", "lib64", "usr", "nix")


def _mount(source: Path, target: Path | str | None = None, *, writable: bool = False) -> str:
    """Format a `--mount` option, whose value is a line of CSV."""
    fields = ["type=bind", f"source={source}", f"destination={target or source}"]
    fields += [] if writable else ["ro"]
    quoted = ('"' + field.replace('"', '""') + '"' for field in fields)
    return f"--mount={','.join(quoted)}"


def _outer_variables() -> dict[str, str]:
    """Return Apptainer's own variables, without the user's settings for other containers."""
    return {n: v for n, v in os.environ.items() if not n.startswith(("APPTAINER", "SINGUL"))}


def _needed_variables() -> dict[str, str]:
    """Return only the variables without which Apptainer may not start."""
    return {n: v for n, v in os.environ.items() if n in ("PATH", "HOME", "LD_LIBRARY_PATH")}


class Apptainer(base.PinnedRuntime):
    name = "apptainer"

    @classmethod
    @functools.cache
    def works(cls) -> bool:
        """Try Apptainer out, since only that shows whether the system allows user namespaces."""
        if not shutil.which("apptainer"):
            return False
        # Apptainer refuses to enter `/`, so an empty system borrows the host's programs.
        borrowed = [path for name in _HOST_SYSTEM if (path := Path("/", name)).exists()]
        with tempfile.TemporaryDirectory() as root:
            for path in borrowed:
                Path(root, path.name).mkdir()
            words = [
                *_EXEC,
                *_ONLY_LISTED_MOUNTS,
                *map(_mount, borrowed),
                root,
                "/bin/sh",
                "-c",
                ":",
            ]
            return not subprocess.run(words, capture_output=True, env=_outer_variables()).returncode

    @classmethod
    def refusal(cls, environment: Pinned) -> str | None:
        return "it is a Docker image" if environment.packages.image else None

    def build(self) -> None:
        if not shutil.which("apptainer"):
            raise MachineFault("`apptainer` is not on the PATH; load it, or set `runtime: prefix`")
        packages_folder(self._environment, mounted=True).build()
        system_folder(self._environment).build()

    def output(self, launch: base.Launch) -> Generator[bytes, None, None]:
        words, variables = self._entry(launch)
        # Apptainer takes every variable but HOME under this prefix, and adds to the PATH.
        words += [f"{name}={variables.pop(name)}" for name in ("HOME", "PATH")]
        # A confined worker could read the outer variables from /proc/1/environ.
        outer = _needed_variables() if launch.confinement else _outer_variables()
        outer |= {f"APPTAINERENV_{name}": value for name, value in variables.items()}
        yield from base.local_output(words + base.words_in_container(launch), outer, launch)

    def container_for_ranks(self, launch: base.Launch) -> Container:
        words, variables = self._entry(launch)
        words.remove("--cleanenv")  # a rank needs the variables that `srun` gives it
        return {
            "words": [shutil.which(words[0]) or words[0], *words[1:]],
            "worker": base.words_in_container(replace(launch, words=[])),
            "variables": variables,
            "outer_variables": _needed_variables(),
        }

    def _entry(self, launch: base.Launch) -> tuple[list[str], dict[str, str]]:
        """Return the words that run `env` in the container, and the container's variables."""
        packages = packages_folder(self._environment, mounted=True).path
        variables, drivers = self.variables(PREFIX, launch), self.host_drivers(launch)
        variables |= drivers.variables(variables)
        if vendors := drivers.vendors_to_extend(variables, PREFIX):
            variables |= drivers.register_beside(vendors, self.vendors_on_host(vendors))
        words = [*_EXEC, *_ONLY_LISTED_MOUNTS]
        words += [_mount(packages, PREFIX), _mount(shipped.PACKAGE, base.PACKAGE_MOUNT)]
        words += map(_mount, launch.all_readable)
        words += [_mount(path, writable=True) for path in self.writable(launch)]
        # `--nv` would also bring the host's OpenCL and OpenGL loaders, in front of the lock's.
        words += [_mount(file, place) for place, file in drivers.files.items()]
        if launch.confinement:
            words += _CONFINED
            for name in ("dev", "proc", "sys"):  # `--containall` makes no mount points for these
                (system_folder(self._environment).path / name).mkdir(exist_ok=True)
            study = launch.study
            if study and not any(path.is_relative_to(study) for path in launch.all_readable):
                (empty := launch.scratch / "empty").mkdir(exist_ok=True)
                words.append(_mount(empty, study))
            words += [_mount(node, writable=True) for node in drivers.nodes + drivers.nvidia_nodes]
        words.append(str(system_folder(self._environment).path))
        return [*words, f"{PREFIX}/bin/env"], variables
