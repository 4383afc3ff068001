import dataclasses
import shutil

import pytest

from provenbench.files.digests import path_digest
from provenbench.model.errors import Problem
from provenbench.provenance.key import workload_conditions
from provenbench.study.sources import find_source
from provenbench.workloads import JUDGING, SHIPPED

# The condition `source` in records of bb0224c. `gemm`, `probes` and `mlp` have changed since.
RELEASED = {
    "gemm": "894610a7a3451536153f63096b836aa4a1c814091ba7fc240d04efb8be5d20e8",
    "blas": "db891dba03ab3c5fca308da19472e2ccd7c23830ebf970638ad3f840c332c3d1",
    "probes": "1c8a16eac993634244a3ab1b6ac369a5abc5cf4b6f114cd58f879f823ba71d0f",
    "onednn": "beacdc6b653ad171cff3ac84a50ba37ef7d6f9ded3190f1dbff3a86b7f773ad0",
    "darktable": "c215f9156796ad49bb0fe804c2eb20927249f3fde7827316df4fdf68b7ffb5f8",
    "mlp": "59b66c349ff28655f31c27f5331f233daf31a31cbd8fbf7b397082e346e26c82",
}
DECIDE = """
The source of `{name}` ({folders}) has changed, so users' stored results would become historical
and their tuned parameters be lost. Decide whether it still computes, launches, checks and times
the same, and reports the same details.
  If so:  python tests/workloads/declare_sources.py
  If not: python tests/workloads/declare_sources.py FOLDER..., and update RELEASED in this file.
"""


@pytest.mark.parametrize("name", sorted(SHIPPED.keys() - {JUDGING}))  # its code is the gate's
def test_shipped_workload_keeps_its_released_key(study, name):
    loaded = study.configure({"w": {"uses": name}}).load()
    source = workload_conditions(loaded, loaded.workloads["w"])["source"]
    folders = ", ".join(path.name for path in loaded.workloads["w"].source.paths)
    hint = DECIDE.format(name=name, folders=folders)
    assert source == RELEASED.get(name), hint


def test_undeclared_edit_changes_the_key(tmp_path):
    source = find_source("gemm", tmp_path)
    copies = [shutil.copytree(path, tmp_path / path.name) for path in source.paths]
    copied = dataclasses.replace(source, paths=copies)
    gemm, *shared = source.digests()
    assert copied.digests() == [gemm, *shared]
    with (copies[0] / "cpu-tile.cl").open("a") as kernel:
        kernel.write("\n")
    assert copied.digests() == [path_digest(copies[0]), *shared] != [gemm, *shared]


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
