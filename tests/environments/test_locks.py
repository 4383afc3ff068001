import json
import shutil

import pytest
from studies import POCL, SAXPY

from provenbench.environments.archives import Archive, files_of
from provenbench.environments.lockfile import definition_files, find_definition, pinned
from provenbench.files import shipped
from provenbench.files.digests import path_digest
from provenbench.model.errors import Problem


def shipped_packages(name):
    return pinned(find_definition(name, shipped.ROOT)).packages


@pytest.mark.parametrize(
    "root", [shipped.ROOT, *shipped.ROOT.glob("examples/*")], ids=lambda p: p.name
)
def test_committed_locks_are_current_and_hold_no_address(root):
    for name in definition_files(root):
        definition = find_definition(name, root)
        assert pinned(definition).packages.conda
        assert "://" not in definition.lock_path.read_text()


def test_the_two_drivers_have_different_compilers():
    assert "libllvm19" in {package.name for package in shipped_packages("pocl-7").conda}
    assert "libllvm15" in {package.name for package in shipped_packages("pocl-6").conda}


def test_package_with_another_hash_is_refused_even_when_cached(study, prefixes):
    shutil.copytree(shipped.ROOT / "envs", study.root / "envs")
    right = shipped_packages("pocl-7").conda[0].sha256
    study.edit("envs/pocl-7.lock", right, "0" * 64)
    with pytest.raises(Problem, match=f"hash {right}, but its lock says 0000"):
        study.configure(targets={"cpu": POCL}).measure()
    assert study.records() == []


def test_damaged_download_is_fetched_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVENBENCH_CACHE", str(tmp_path))
    archive = Archive("conda", shipped_packages("pocl-7").conda[0])
    files_of([archive], "pocl-7")[0].write_bytes(b"half")
    assert path_digest(files_of([archive], "pocl-7")[0]) == archive.sha256


@pytest.mark.system
def test_own_environment_is_locked_built_and_keyed(study):
    study.write("envs/mine.yaml", "extends: onednn-3\npip: [six==1.16.0]\n")
    study.write("saxpy.py", "\n    import six" + SAXPY)
    study.configure(targets={"mine": {"environment": "mine", "runtime": "prefix"}})
    assert "run `provenbench lock mine`" in study.command("run", status=2).stderr
    study.command("lock")
    locked = pinned(find_definition("mine", study.root)).packages
    assert locked.conda == shipped_packages("onednn-3").conda
    assert [(package.name, package.version) for package in locked.pip] == [("six", "1.16.0")]
    assert study.measure()[0]["status"] == "ok"
    assert study.records()[0].uses["package:six"] == "1.16.0"

    study.edit("envs/mine.yaml", "1.16.0", "1.17.0")
    assert "changed since it was locked" in study.command("run", status=2).stderr
    study.command("lock", "mine")
    assert [(row["status"], row["evidence"]) for row in study.rows(everything=True)] == [
        ("pending", "current"),
        ("ok", "historical"),
    ]


def test_unknown_package_is_a_message(study):
    study.write("envs/mine.yaml", "conda: [numpy=0.0.1]\n")
    assert "numpy" in study.command("lock", status=2).stderr
    assert not (study.root / "envs/mine.lock").exists()


def locked(study, text):
    study.write("envs/mine.yaml", text)
    study.command("lock")
    return {p.name: p for p in pinned(find_definition("mine", study.root)).packages.conda}


@pytest.mark.system
def test_build_is_chosen_in_condas_form_even_if_the_parent_has_another(study):
    packages = locked(study, "extends: gcc-15\nconda: ['libblas=*=*mkl', numpy=2.*]\n")
    assert packages["libblas"].build.endswith("mkl")


@pytest.mark.system
@pytest.mark.parametrize(
    ("parent", "line", "following"),
    [
        ("gcc-12", "gcc=13", ["gcc", "gxx", "gfortran", "conda-gcc-specs"]),
        ("gcc-15", "gcc=14", ["gcc", "gxx", "gfortran", "conda-gcc-specs"]),
        ("clang", "clang=21", ["clang", "clangxx"]),
        ("cuda-13", "cuda-version=13.2", ["cuda-nvcc", "cuda-nvrtc", "cuda-cudart"]),
        ("cuda-12", "cuda-version=12.4", ["cuda-nvcc", "cuda-nvrtc", "libcublas"]),
    ],
)
def test_one_line_gives_another_version_of_a_whole_stack(study, parent, line, following):
    packages = locked(study, f"extends: {parent}\nconda: [{line}]\n")
    for name in following:
        assert packages[name].version.startswith(f"{line.split('=')[1]}."), name


@pytest.mark.system
def test_cuda_version_lets_a_package_that_needs_a_driver_be_locked_with_no_gpu(study):
    study.write("envs/mine.yaml", "conda: [python=3.13, 'pytorch=2.10.0=cuda129*']\n")
    assert "`cuda-version=13.0`" in study.command("lock", status=2).stderr
    text = "conda: [python=3.13, 'pytorch=2.10.0=cuda129*', cuda-version=12.9]\n"
    assert locked(study, text)["libtorch"].build.startswith("cuda129")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("conda: [gcc@13]", "envs/mine.yaml: conda: cannot read `gcc@13`"),
        ("conda: ['libblas=*=*mkl', libblas>=3.9]", "`libblas` is repeated"),
    ],
)
def test_requirement_that_cannot_be_honoured_is_a_message(study, text, said):
    study.write("envs/mine.yaml", text)
    assert said in study.command("lock", status=2).stderr


def test_requirement_replaces_the_parents_for_that_package_in_any_form(study):
    study.write("envs/mine.yaml", "extends: onednn-3\nconda: ['OneDNN=3.11.*=tbb*', ' numpy<3']\n")
    changed = set(find_definition("onednn-3", study.root).conda)
    changed -= set(find_definition("mine", study.root).conda)
    assert changed == {"onednn 3.13.* omp*", "numpy"}


def test_newer_lock_format_is_refused(study):
    study.write("envs/mine.yaml", "extends: pocl-7\n")
    study.write("envs/mine.lock", json.dumps({"format": 99}))
    with pytest.raises(Problem, match="upgrade provenbench"):
        pinned(find_definition("mine", study.root))
