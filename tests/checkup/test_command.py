"""`provenbench checkup` and `uses: checkup`, on a real driver."""

import json
import os
import subprocess
import sys

import pytest
from edited_package import HELD_TO_80_PERCENT, checkup, edited_copy
from studies import HOST, StudyFolder

from provenbench.measure.checkup import devices
from provenbench.model.errors import Problem


def device(name, kind="gpu", platform="NVIDIA CUDA", pci=None, opencl_version="3.0"):
    facts = {"name": name, "type": kind, "platform": platform, "pci": pci, "driver": "1"}
    return facts | {"opencl_version": opencl_version}


POCL_CPU = device("cpu-haswell", "cpu", "Portable Computing Language")
CARDS = [device("NVIDIA H100", pci=f"0000:0{n}:00.0") for n in (1, 2)]


@pytest.fixture
def choose(tmp_path, monkeypatch):
    def choose(on_host, name=None, unseen=""):
        def discovered(folder, target):
            return (on_host, unseen) if target["environment"] == "host" else ([POCL_CPU], "")

        monkeypatch.setattr(devices, "_discovered", discovered)
        return devices.chosen_devices(tmp_path, None, name)

    return choose


def test_each_device_is_taken_once_and_the_cpu_gets_a_pinned_driver(choose):
    vulkan = [card | {"platform": "Vulkan", "opencl_version": None} for card in CARDS]
    targets = choose([*vulkan, *CARDS]).targets
    assert {name: target["environment"] for name, target in targets.items()} == {
        **{"gpu-0": "host", "gpu-1": "host", "cpu": "pocl-7"}
    }
    assert targets["gpu-1"]["device"]["pci"] == "0000:02:00.0"
    (cpu,) = choose([device("llvmpipe", "cpu", "rusticl"), POCL_CPU]).targets.values()
    assert (cpu["environment"], cpu["device"]["exact_name"]) == ("host", "cpu-haswell")


@pytest.mark.parametrize(
    ("name", "count"), [("h100", 2), ("GPU", 2), ("02:00.0", 1), ("cpu", 1), ("haswell", 1)]
)
def test_a_device_can_be_named(choose, name, count):
    assert len(choose(CARDS, name).targets) == count


def test_a_card_that_cannot_be_reached_is_listed(choose):
    chosen = choose([device("Radeon", platform="Vulkan", opencl_version=None)], unseen="no driver")
    assert [name for name, _ in chosen.unreached] == ["a GPU", "Radeon"]
    with pytest.raises(Problem, match="no device matches `A100`; found NVIDIA H100"):
        choose(CARDS, "A100")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seconds", "0"], "is not a time"),
        (["--seconds", "100000"], "past the limit"),
        (["--environment", "pocl7"], "pocl-7"),
        (["--output", "notes.zip"], "notes.zip exists already"),
        (["--output", "/proc/new.zip"], "cannot be written"),
        (["--baseline", "notes.zip"], "notes.zip"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(study, words, message):
    notes = study.write("notes.zip", "mine")
    assert message in study.command("checkup", *words, status=2).stderr
    assert notes.read_text() == "mine"


def test_a_study_gives_a_checkup_its_own_protocol(study):
    study.configure({"health": {"uses": "checkup"}}, protocol={"seconds": 0.1, "processes": 15})
    (workload,) = study.load().workloads.values()
    assert (workload.protocol["seconds"], len(workload.cases)) == (60, 16)
    assert "is a checkup" in study.command("compare", "cpu", "cpu", "--measure", status=2).stderr


def test_a_sound_cpu_with_no_driver_is_right_and_its_bundle_holds_the_verdict(prefixes, tmp_path):
    """Other tests run beside this one, which may make it inconclusive, but never slow."""
    bundle, no_driver = tmp_path / "sound.zip", {"OCL_ICD_VENDORS": str(tmp_path)}
    answer = checkup("--device", "cpu", "--seconds", 1, "--output", bundle, variables=no_driver)
    assert answer["status"] in ("healthy", "inconclusive")
    assert (answer["exit_status"] == 0) == (answer["status"] == "healthy")
    checks = {check["name"]: check for check in answer["checks"]}
    measured = [name for name, check in checks.items() if check["value"]]
    assert measured == [
        *("gemm", "fp32", "fp64", "integer", "special", "memory", "bandwidth"),
        *("host-to-device", "device-to-host", "launch"),
    ]
    assert checks["fp32"]["unit"] == "GFLOP/s" and checks["fp32"]["expected"] > 0
    assert checks["matrix-fp16"]["status"] == checks["warming"]["status"] == "skipped"
    fleet = StudyFolder(tmp_path / "fleet")
    fleet.command("merge", bundle)
    assert [row["status"] for row in fleet.rows()].count("ok") == len(measured)
    assert answer["sentence"].partition(":")[0] in fleet.command("verify", bundle).stdout


def test_diagnose_names_the_slow_target_of_a_study(plug_in, study, tmp_path):
    """The target is held far below 80%, since other tests change both targets' speeds."""
    plug_in("pocl-7")
    name, old, new = HELD_TO_80_PERCENT
    held = new.replace("1.25e6", "float(__import__('os').environ['HELD'])")
    variables = os.environ | edited_copy(tmp_path / "copy", [(name, old, held)])
    cpu = HOST | {"device": {"type": "cpu"}}
    targets = {"sound": cpu | {"env": {"HELD": "0"}}, "held": cpu | {"env": {"HELD": "3e7"}}}
    health = {"uses": "checkup", "axes": {"check": "integer"}, "protocol": {"seconds": 1}}
    study.configure({"health": health}, targets)

    def command(*words):
        words = sys.executable, "-P", "-m", "provenbench", *words
        return subprocess.check_output(words, cwd=study.root, env=variables, text=True)

    assert "Slow: held (" in command("run")
    assert "Slow: held (" in (study.root / "results/report.html").read_text()
    findings = json.loads(command("diagnose", "--format", "json"))
    (slow,) = (finding for finding in findings if finding["kind"] == "slow")
    assert slow["sentence"].startswith("held (") and "its twins' speed" in slow["sentence"]
    (record,) = (record for record in study.records() if record.target == "sound")
    assert record.about["checked"]["units"] == len(os.sched_getaffinity(0))
    assert (record.warmup, len(record.processes)) == (None, 12)

    command("bundle", "--output", tmp_path / "fleet.zip")
    options = "--seconds", 1, "--baseline", tmp_path / "fleet.zip"
    answer = checkup("--device", "cpu", *options, variables=variables | {"HELD": "0"})
    (integer,) = (check for check in answer["checks"] if check["name"] == "integer")
    (sound,) = (row for row in study.rows(everything=True) if row["id"] == record.id)
    assert (integer["basis"], integer["expected"]) == ("baseline", sound["throughput"])
