"""The checks on a device, on a real OpenCL driver. Spoilt kernels stand for a faulty one."""

from pathlib import Path

import pytest
from studies import (
    GPU,
    LAVAPIPE,
    ON_DEVICE,
    POCL,
    StudyFolder,
    assert_no_figure,
    by,
    on_gpu,
    passed,
)

from provenbench.files.shipped import PACKAGE
from provenbench.worker.backends import cuda_driver, kernels
from provenbench.worker.discovery import software

pytestmark = pytest.mark.system

KERNELS = Path(__file__).parent / "cheats/kernels.py"
HONEST = ["honest", "varying", "sub-buffer"]
CHEATS = {
    "never-written": "never written",
    "last-tile-missing": "64 of 4,096",
    "first-calls-only": "never written",
    "wrong-at-times": "1 of 4,096 elements, such as [7]",
    "halves": "times the bound",
    "spoil": "the input `x` was changed",
    "overrun": "past the end of `y`: ",
    "underrun": "before the start of `y`",
}
FAULTS = {
    "blind-comparison": "its comparison missed a planted error",
    "short-checksum": "its checksum missed a planted error",
    "idle": "did not run",
}


@pytest.fixture(scope="module", params=[pytest.param(POCL | ON_DEVICE, id="pocl"), on_gpu(GPU)])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def rows(target, tmp_path_factory):
    study = StudyFolder(tmp_path_factory.mktemp("study"))
    ways = [way for way in (*HONEST, *CHEATS, *FAULTS) if way != "wrong-at-times"]
    # A rare fault must meet a timed call, and a slow machine makes few of those in 0.1 s.
    rare = {"axes": {"way": "wrong-at-times"}, "protocol": {"seconds": 10}}
    workloads = {"w": {"axes": {"way": ways}}, "rare": rare}
    workloads = {name: {"uses": str(KERNELS), **entry} for name, entry in workloads.items()}
    rows = by(study.configure(workloads, {"d": target}, {"seconds": 0.1}).measure(), "way")
    assert {r.about["checked_on"] for r in study.records() if r.status == "ok"} == {"device"}
    return rows


@pytest.mark.parametrize("way", HONEST)
def test_honest_kernel_passes(rows, way):
    assert (rows[way]["status"], rows[way]["reason"]) == ("ok", None)
    assert way != "varying" or 0.3 < rows[way]["error_over_bound"] < 0.5


@pytest.mark.parametrize(("way", "reason"), (CHEATS | FAULTS).items())
def test_cheat_or_faulty_check_is_wrong(rows, way, reason):
    assert_no_figure(rows[way], "wrong", reason)


def test_gemm_draws_its_inputs_on_the_device(study, target):
    cases = [{"shape": "70x130x37", "precision": p} for p in ("fp32", "fp64", "fp16", "bf16")]
    workload = {"uses": "gemm", "cases": [*cases, {"shape": "1x1x1"}]}
    rows = passed(study.configure({"m": workload}, {"d": target}).measure())
    assert all(0 < rows[index]["error_over_bound"] < 0.5 for index in (0, 2))


def test_vulkan_checks_repeats_on_the_device(study):
    workload = {"uses": "gemm", "axes": {"shape": "33x20x7", "implementation": "vulkan"}}
    passed(study.configure({"m": workload}, {"v": LAVAPIPE | ON_DEVICE}).measure())
    assert study.records()[0].about["checked_on"] == "device"


@pytest.mark.parametrize("stem", ["worker/gate/checks", "workloads/gemm/device-trials"])
def test_kernels_compile_as_cuda(torch, stem):
    source = kernels.portable_source(PACKAGE / stem, fp64=True).encode()
    nvrtc = software.load_library("nvrtc")  # PyTorch brings it
    assert cuda_driver.compiled(nvrtc, source, stem, ["-arch=sm_80"]).startswith(b"\x7fELF")
