"""Decides which containers get the host's NVIDIA driver, and registers it with OpenCL."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from provenbench.environments import folders
from provenbench.environments.folders import PREFIX
from provenbench.environments.lockfile import Definition, Pinned
from provenbench.files import shipped

DEV = Path("/dev")
# NVIDIA's toolkit and Apptainer mount the driver's libraries, but not its OpenCL ICD file.
ICD = shipped.ROOT / "containers/nvidia.icd"
_NVIDIA_ENVIRONMENTS = ("nvidia", "nvidia-clblast")
_OTHER_GPU_DRIVERS = {
    *("mesa-opencl-icd", "rocm-opencl-icd", "intel-opencl-icd"),
    *("rocm-opencl-runtime", "intel-compute-runtime"),
}


def on_host(dev: Path) -> bool:
    return (dev / "nvidiactl").exists()


def asked_for(definition: Definition) -> bool:
    """Tell whether an environment is a shipped one for NVIDIA's driver, or extends one."""
    return any(ancestor.name in _NVIDIA_ENVIRONMENTS for ancestor in definition.lineage)


def suits(environment: Pinned) -> bool:
    """Tell whether an environment may see NVIDIA's cards: not if it is for another vendor's GPU."""
    packages = environment.packages
    names = {p.name for p in packages.conda} | {p.name for p in packages.debian}
    return asked_for(environment.definition) or not names & _OTHER_GPU_DRIVERS


def vendors_to_extend(variables: Mapping[str, str]) -> Path | None:
    """Give the environment's folder of OpenCL drivers, unless the variables choose drivers."""
    vendors = Path(variables["OCL_ICD_VENDORS"])
    inside = vendors.is_relative_to(PREFIX) or vendors.is_relative_to("/etc")
    return vendors if inside and vendors.suffix != ".icd" else None


def vendors_with_nvidia(environment: Pinned, vendors: Path, scratch: Path) -> Path:
    """Make a folder with links to a container's drivers in `vendors`, and with NVIDIA's too."""
    if vendors.is_relative_to(PREFIX):
        root, inside = folders.packages_folder(environment, mounted=True).path, PREFIX
    else:
        root, inside = folders.system_folder(environment).path, Path("/")
    copy = scratch / "opencl-vendors"
    copy.mkdir(exist_ok=True)
    for file in (root / vendors.relative_to(inside)).glob("*.icd"):
        (copy / file.name).unlink(missing_ok=True)
        (copy / file.name).symlink_to(vendors / file.name)  # it resolves in the container
    shutil.copyfile(ICD, copy / ICD.name)
    return copy
