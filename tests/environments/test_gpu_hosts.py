"""Containers on hosts that CI does not have: one with an NVIDIA card, and a rootless engine."""

import contextlib
import hashlib
import json
import os
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest
from docker.errors import APIError

from provenbench.environments import docker_engine as engines
from provenbench.environments import folders
from provenbench.environments.lockfile import find_definition, pinned
from provenbench.environments.runtimes import apptainer, base, docker, nvidia
from provenbench.files import shipped
from provenbench.model.errors import MachineFault

OTHER_MAKERS = ["amd", "amd-clblast", "rocm", "intel-gpu", "intel-rusticl", "rusticl"]
NO_TOOLKIT = [
    'could not select device driver "" with capabilities: [[gpu compute utility graphics]]',
    "failed to discover GPU vendor from CDI: no known GPU vendor found",
]


def environment(name):
    return pinned(find_definition(name, shipped.ROOT))


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """A probe for a GPU, on a host with one NVIDIA card and one of another maker."""
    (tmp_path / "dev/dri").mkdir(parents=True)
    for node in ("nvidiactl", "dri/renderD128"):
        (tmp_path / "dev" / node).symlink_to("/dev/null")
    monkeypatch.setattr(nvidia, "DEV", tmp_path / "dev")
    monkeypatch.setenv("PROVENBENCH_CACHE", str(tmp_path / "cache"))
    for name in ("pocl-7", "pocl-7-clblast"):
        vendors = (
            folders.packages_folder(environment(name), mounted=True).path / "etc/OpenCL/vendors"
        )
        vendors.mkdir(parents=True)
        (vendors / "pocl.icd").write_text("/opt/env/lib/libpocl.so")
    return base.Launch(["discovery.probe"], tmp_path, {}, gpu=True)


class Engine:
    """Stands in for Docker's client. With a `refusal`, it starts no container with GPUs."""

    def __init__(self, monkeypatch, security=(), refusal=None):
        self.started, self.removed = [], []
        self._refusal = refusal
        self.info = lambda: {"SecurityOptions": ["name=seccomp,profile=builtin", *security]}
        self.api = SimpleNamespace(containers=lambda **_: [])
        self.containers = SimpleNamespace(create=self._create)
        monkeypatch.setattr(docker, "engine", lambda: contextlib.nullcontext(self))

    def _create(self, _, **options):
        def start():
            if self._refusal and "device_requests" in options:
                raise APIError("500", explanation=self._refusal)
            self.started.append(options)

        return SimpleNamespace(
            attach=lambda **_: [(b"printed", None)],
            start=start,
            remove=lambda **_: self.removed.append(options),
        )


def in_docker(name, launch):
    return list(docker.Docker(environment(name)).output(launch))


def in_apptainer(name, launch, monkeypatch):
    """Return Apptainer's words, and the variables of its container."""
    monkeypatch.setattr(base, "local_output", lambda words, outer, _: (words, outer))
    words, outer = apptainer.Apptainer(environment(name)).output(launch)
    prefix = "APPTAINERENV_"
    return words, {n.removeprefix(prefix): v for n, v in outer.items() if n.startswith(prefix)}


def assert_lists_pocl_and_nvidia(variables):
    vendors = Path(variables["OCL_ICD_VENDORS"])
    assert (vendors / "pocl.icd").readlink() == Path("/opt/env/etc/OpenCL/vendors/pocl.icd")
    assert (vendors / "nvidia.icd").read_text().strip() == "libnvidia-opencl.so.1"


@pytest.mark.parametrize("name", OTHER_MAKERS)
def test_other_makers_environment_never_gets_nvidias_card(name, launch, monkeypatch):
    engine = Engine(monkeypatch)
    in_docker(name, launch)
    (options,) = engine.started
    assert "device_requests" not in options
    assert [device.split(":")[1] for device in options["devices"]] == ["/dev/dri/renderD128"]
    assert not any(mount["Target"].endswith("nvidia.icd") for mount in options["mounts"])
    words, variables = in_apptainer(name, launch, monkeypatch)
    assert "--nv" not in words
    assert variables["OCL_ICD_VENDORS"].startswith("/etc/OpenCL/vendors")


@pytest.mark.parametrize("name", ["amd", "amd-clblast"])
def test_radeon_is_listed_by_rusticl_alone_and_has_fp64(name, launch):
    variables = docker.Docker(environment(name)).options(launch)["environment"]
    assert variables["OCL_ICD_VENDORS"] == "/etc/OpenCL/vendors/rusticl.icd"
    assert variables["RUSTICL_FEATURES"] == "fp64"


def test_apptainer_adds_nvidias_driver_to_pocl(launch, monkeypatch):
    words, variables = in_apptainer("pocl-7", launch, monkeypatch)
    assert "--nv" in words
    assert_lists_pocl_and_nvidia(variables)


@pytest.mark.parametrize(
    ("own", "searched"),
    [({}, "/.singularity.d/libs"), ({"LD_LIBRARY_PATH": "/mine"}, "/mine:/.singularity.d/libs")],
)
def test_apptainer_searches_the_folder_of_nvidias_libraries(own, searched, launch, monkeypatch):
    launch.variables.update(own)
    assert in_apptainer("nvidia", launch, monkeypatch)[1]["LD_LIBRARY_PATH"] == searched


def test_docker_adds_no_file_to_the_read_only_packages(launch):
    options = docker.Docker(environment("pocl-7-clblast")).options(launch)
    assert_lists_pocl_and_nvidia(options["environment"])
    assert not any(mount["Target"].startswith("/opt/env/") for mount in options["mounts"])


@pytest.mark.parametrize("refusal", NO_TOOLKIT)
def test_pocl_runs_where_docker_lacks_nvidias_toolkit(refusal, launch, monkeypatch, caplog):
    engine = Engine(monkeypatch, refusal=refusal)
    assert in_docker("pocl-7", launch) == [b"printed"]
    assert (len(engine.started), len(engine.removed)) == (1, 2)
    assert "cannot pass NVIDIA's cards" in caplog.text


@pytest.mark.parametrize("name", ["nvidia", "nvidia-clblast"])
def test_nvidias_environment_names_the_missing_toolkit(name, launch, monkeypatch):
    Engine(monkeypatch, refusal=NO_TOOLKIT[0])
    with pytest.raises(MachineFault, match="set up NVIDIA's container toolkit"):
        in_docker(name, launch)


def test_other_refusal_is_not_taken_for_a_missing_toolkit(launch, monkeypatch):
    Engine(monkeypatch, refusal="no space left on device")
    with pytest.raises(APIError, match="no space left"):
        in_docker("pocl-7", launch)


@pytest.mark.parametrize(
    ("security", "wanted"),
    [
        ([], ("1234:56", ["44"], None)),
        (["name=rootless", "name=cgroupns"], ("0:0", [], None)),
        (["name=userns"], ("1234:56", ["44"], "host")),
    ],
)
def test_container_runs_as_the_owner_of_the_users_files(security, wanted, launch, monkeypatch):
    for name, value in (("getuid", 1234), ("getgid", 56), ("getgroups", [44])):
        monkeypatch.setattr(os, name, lambda value=value: value)
    engine = Engine(monkeypatch, security)
    in_docker("pocl-7", launch)
    (options,) = engine.started
    assert (options["user"], options["group_add"], options.get("userns_mode")) == wanted


class Version(BaseHTTPRequestHandler):
    """Answers every request as an engine answers `/version`."""

    def do_GET(self):
        self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"ApiVersion": "1.99"}')


def test_rootless_engine_is_found_through_its_context(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("d")  # a socket's path must be short
    context = home / "contexts/meta" / hashlib.sha256(b"rootless").hexdigest()
    context.mkdir(parents=True)
    endpoints = {"docker": {"Host": f"unix://{home}/s", "SkipTLSVerify": False}}
    described = {"Name": "rootless", "Metadata": {}, "Endpoints": endpoints}
    (context / "meta.json").write_text(json.dumps(described))
    (home / "config.json").write_text('{"currentContext": "rootless"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(home))
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    with socketserver.UnixStreamServer(str(home / "s"), Version) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with engines.engine() as client:
            assert client.api.api_version == "1.99"
