import re
import shutil

import pytest

from provenbench.files.digests import files_under, path_digest
from provenbench.files.shipped import PACKAGE
from provenbench.model.errors import Problem
from provenbench.study.sources import find_source
from provenbench.workloads import SHIPPED

WORKLOADS = PACKAGE / "workloads"


def needed_by(file):
    """List the files under `workloads` that a file imports or includes."""
    text = file.read_text()
    paths = [(file.parent / name).resolve() for name in re.findall(r'(?m)^#include "(.*)"', text)]
    for module, names in re.findall(r"from provenbench\.workloads(\S*) import (\([^)]*|.*)", text):
        package = WORKLOADS.joinpath(*module.split("."))
        for name in re.findall(r"\w+", names):
            choices = package / f"{name}.py", package.with_suffix(".py"), package / "__init__.py"
            paths.append(next(path for path in choices if path.exists()))
    return paths


@pytest.mark.parametrize("name", SHIPPED)
def test_key_covers_every_file_that_a_shipped_workload_needs(name, tmp_path):
    paths = find_source(name, tmp_path).paths
    covered = {file for path in paths for file in (files_under(path) or [path])}
    needed = {path for file in covered for path in needed_by(file)}
    assert needed - covered == {WORKLOADS / "__init__.py"}  # which only the loader reads


@pytest.mark.parametrize(
    ("edited", "changed"),
    [
        ("gemm/cpu-tile.cl", {"gemm", "checkup"}),
        ("blas/workload.py", {"blas"}),
        ("libraries/clblast.py", {"gemm", "blas", "checkup"}),
        ("libraries/cublas.py", {"gemm", "blas", "mlp", "checkup"}),
        ("matrix_units/mma.h", {"gemm", "probes", "checkup"}),
        ("pfm.py", {"darktable"}),
    ],
)
def test_edit_changes_the_key_of_just_the_workloads_that_use_the_file(edited, changed, tmp_path):
    copy = shutil.copytree(WORKLOADS, tmp_path / "workloads")
    with (copy / edited).open("a") as file:
        file.write("\n")

    def has_changed(name):
        source = find_source(name, tmp_path)
        copies = [copy / path.relative_to(WORKLOADS) for path in source.paths]
        return list(map(path_digest, copies)) != list(map(path_digest, source.paths))

    assert set(filter(has_changed, SHIPPED)) == changed


@pytest.mark.parametrize(
    ("uses", "implementation", "message"),
    [
        ("mlp", "numpy", "library: only `gemm` and `blas` take this key"),
        ("own.py", "numpy", "library: only `gemm` and `blas` take this key"),
        *(
            (uses, name, "library: no case loads it; add `implementation: clblast` or `numpy`")
            for uses, name in (("gemm", "builtin"), ("gemm", "vulkan"), ("blas", "cublas"))
        ),
        *(("gemm", name, None) for name in ("clblast", "clblast-tuned", "numpy")),
        *(("blas", name, None) for name in ("clblast", "clblast-tuned", "numpy", "clblas")),
    ],
)
def test_library_needs_an_implementation_that_loads_it(study, uses, implementation, message):
    study.write("own.so", "")
    entry = {"uses": uses, "library": "own.so", "axes": {"implementation": implementation}}
    study.configure({"w": entry})
    if message is None:
        assert study.load().workloads["w"].entry.library == "own.so"
    else:
        with pytest.raises(Problem, match=message):
            study.load()


def test_subclass_inherits_the_declaration(study):
    study.write(
        "own.py",
        """
        from provenbench.workloads.darktable.workload import Darktable
        from provenbench.workloads.mlp.workload import Mlp
        from provenbench.workloads.onednn.workload import OneDnn

        class Mixin: pass
        class Export(Mixin, Darktable): pass
        class Train(Mlp, Mixin): pass
        class Layers(OneDnn): pass
        """,
    )
    study.write("my.dng", "")
    entries = {name: {"uses": f"own.py:{name}"} for name in ("Export", "Train", "Layers")}
    entries["Export"]["axes"] = {"image": "my.dng"}
    export, train, layers = study.configure(entries).load().workloads.values()
    assert (list(export.metrics), export.paths) == (["pipeline"], ["my.dng"])
    assert (list(train.metrics), list(train.datasets)) == (["time"], ["fashion-mnist"])
    assert len(layers.cases) == 5
