"""A pytest plugin that splits the tests into `make test` and `make test-system`."""

import collections
import contextlib
import gc
import os
import uuid

import psutil
import pytest
from forking import SERVER

pytest.register_assert_rewrite("studies")  # so that a failure there shows the rows' reasons

# A test that takes one of these needs root, a system package or a large environment.
SYSTEM_FIXTURES = {"docker_engine", "apptainer", "as_root", "prefixes", "browser", "torch", "jax"}
# These start first, so that no runner is left alone with a long file at the end.
LONGEST_FILES = [
    *("tests/cluster/test_slurm.py", "tests/sweep/test_faults.py", "tests/bundles/test_bundles.py"),
    *("tests/workloads/test_mlp.py", "tests/judging/test_judge.py", "tests/workloads/test_gemm.py"),
    *("tests/workloads/test_darktable.py", "tests/judging/test_studies.py", "tests/test_wheel.py"),
    *("tests/worker/test_gate.py", "tests/worker/test_device_gate.py"),
    *("tests/worker/test_opencl.py", "tests/worker/test_workloads.py"),
    *("tests/workloads/test_blas.py", "tests/workloads/test_onednn.py"),
    *("tests/workloads/test_probes.py", "tests/worker/test_vulkan.py"),
]
_left_out = collections.Counter()
_RUNNER = "PROVENBENCH_TEST_RUNNER"  # marks the processes that one runner's tests started


def pytest_configure():
    os.environ[_RUNNER] = uuid.uuid4().hex
    # By default OpenBLAS's and OpenMP's idle threads spin, which doubles the tests' CPU time.
    os.environ.update(OPENBLAS_THREAD_TIMEOUT="4", OMP_WAIT_POLICY="passive")
    SERVER.variables = dict(os.environ)
    gc.set_threshold(50_000)  # each full collection walks all of pandas, matplotlib and the tests


def pytest_collection_finish():
    gc.freeze()


def pytest_unconfigure():
    SERVER.stop()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SYSTEM_FIXTURES & set(item.fixturenames):
            item.add_marker("system")
    ranks = {name: rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.nodeid.partition("::")[0], len(ranks)))


def _is_system_only(item):
    return item.get_closest_marker("system") and not item.get_closest_marker("gpu")


def pytest_deselected(items):
    _left_out.update(item.path.name for item in items if _is_system_only(item))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):  # one of xdist's runners, which print nothing
        session.config.workeroutput["left out"] = dict(_left_out)


def pytest_testnodedown(node):
    _left_out.update(
        collections.Counter(getattr(node, "workeroutput", {}).get("left out")) - _left_out
    )


def pytest_terminal_summary(terminalreporter):
    if _left_out:
        files = ", ".join(f"{name} ({count})" for name, count in sorted(_left_out.items()))
        terminalreporter.write_line(
            f"Left {_left_out.total()} tests to `make test-system`: {files}"
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keep the quick tests from Docker, whose images lie outside the checkout and the cache."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("system"):
            patch.setenv("DOCKER_HOST", "unix:///nonexistent/docker.sock")
        return (yield)


@pytest.fixture(scope="module", autouse=True)
def _nothing_is_left_running():
    """Fail a file of tests whose processes outlive it, and end them."""
    yield
    exempt = os.getpid(), SERVER.process and SERVER.process.pid
    ours = [
        process
        for process in psutil.process_iter(["environ", "cmdline"])
        if (process.info["environ"] or {}).get(_RUNNER) == os.environ[_RUNNER]
        and process.pid not in exempt
    ]
    _, alive = psutil.wait_procs(ours, timeout=20)
    left = []
    for process in alive:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                left.append(process.info["cmdline"])
                process.kill()
    assert left == []
