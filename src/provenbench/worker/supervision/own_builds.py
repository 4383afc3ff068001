"""Makes sure that a Python workload runs its build, and not an installed copy of the same code."""

import pkgutil
import sys
from pathlib import Path

from provenbench.model.job import PythonBuild
from provenbench.model.workload import Workload


def require_used(build: PythonBuild, workload: Workload) -> None:
    """Raise ImportError unless the case ran code of its build. All builds would be equal then."""
    files = {
        name: Path(file)
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
    built = {name for name, file in files.items() if file.is_relative_to(build["folder"])}
    offered = {module.name for module in pkgutil.iter_modules(build["python_path"])}
    for name in sorted(offered & files.keys() - built - sys.stdlib_module_names - {"__main__"}):
        raise ImportError(f"`{name}` came from {files[name].parent}, and not from the build")
    if not built and "build_folder" not in vars(workload):
        raise ImportError(
            "the workload imported nothing from its build, and did not use `self.build_folder`; "
            "name the folder to import from in the build's `python_path`"
        )
