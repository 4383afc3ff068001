import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings
from repositories import Repository
from studies import StudyFolder, lacking

from provenbench.environments.folders import packages_folder
from provenbench.environments.lockfile import find_definition, pinned
from provenbench.environments.runtimes import runtime_of

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_machine_lock(tmp_path_factory):
    """Tests assert nothing about speed, so the runners need not wait for each other."""
    os.environ["PROVENBENCH_MACHINE_LOCK"] = str(tmp_path_factory.mktemp("machine"))


@pytest.fixture
def study(tmp_path):
    return StudyFolder(tmp_path / "study")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")


@pytest.fixture(scope="module")
def module_study(tmp_path_factory):
    return StudyFolder(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def docker_engine():
    from provenbench.environments.runtimes import docker

    if not docker.Docker.works():
        lacking("a Docker engine")
    with docker.engine() as client:
        yield client


@pytest.fixture(scope="session")
def torch():
    if not importlib.util.find_spec("torch"):
        lacking("PyTorch")
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def jax():
    if not importlib.util.find_spec("jax"):
        lacking("JAX")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # other tests need the GPU too
    return importlib.import_module("jax")


@pytest.fixture(scope="session")
def samples():
    folder = Path(os.environ.get("PROVENBENCH_SAMPLES", "/nonexistent"))
    if not folder.is_dir():
        lacking("the sample files that PROVENBENCH_SAMPLES names")
    return folder


@pytest.fixture(scope="session")
def prefixes(tmp_path_factory):
    """The folders of both shipped environments."""
    folder = StudyFolder(tmp_path_factory.mktemp("prefixes"))
    names = ("pocl-6", "pocl-7")
    folder.configure(targets={n: {"environment": n, "runtime": "prefix"} for n in names})
    runtimes = {name: runtime_of(folder.load(), name) for name in names}
    for runtime in runtimes.values():
        runtime.build()
    return {name: runtime.folder for name, runtime in runtimes.items()}


@pytest.fixture
def plug_in(prefixes, tmp_path, monkeypatch):
    """Gives `host` exactly the named real drivers, as if cards were swapped."""
    vendors = tmp_path / "vendors"
    vendors.mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(vendors))
    # PoCL needs its own C++ library, not the older one that numpy's wheel would load first.
    monkeypatch.setenv("LD_PRELOAD", str(prefixes["pocl-7"] / "lib/libstdc++.so.6"))

    def plug_in(*names):
        for old in vendors.iterdir():
            old.unlink()
        for index, name in enumerate(names):
            icd = prefixes[name] / "etc/OpenCL/vendors/pocl.icd"
            (vendors / f"{index}.icd").write_text(icd.read_text())

    return plug_in


@pytest.fixture(scope="session")
def real_record(tmp_path_factory):
    folder = StudyFolder(tmp_path_factory.mktemp("record"))
    folder.says("right, took 1 ms").measure()
    return folder.records()[0]


@pytest.fixture
def git():
    def git(folder, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", "-C", folder, *identity, *words], text=True).strip()

    return git


@pytest.fixture
def apptainer(tmp_path, monkeypatch):
    """Puts conda-forge's on the PATH, unless the machine has Apptainer."""
    if shutil.which("apptainer"):
        return
    environment = pinned(find_definition("apptainer", Path(__file__).with_name("cluster")))
    folder = packages_folder(environment, mounted=False)
    folder.build()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/apptainer").symlink_to(folder.path / "bin/apptainer")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


@pytest.fixture
def as_root():
    if os.getuid():
        lacking("root")
