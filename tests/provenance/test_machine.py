import getpass
import json
import socket

import pytest
from studies import HOST

from provenbench.provenance.machine import cpu_facts

CORE_TYPES = {
    "amd-ryzen-5-1600": [("AMD Ryzen 5 1600 Six-Core Processor", 12)],
    "apple-m1-pro-asahi": [("Apple M1 Pro Icestorm", 2), ("Apple M1 Pro Firestorm", 8)],
    "intel-i7-1270p-hybrid": [("12th Gen Intel(R) Core(TM) i7-1270P", 8)] * 2,
    "riscv-jh7110": [("sifive,u74-mc", 4)],
    "rk3588-big-little": [("Arm Cortex-A55", 4), ("Arm Cortex-A76", 4)],
}


@pytest.mark.parametrize("name", CORE_TYPES)
def test_real_cpus_are_read_rightly(samples, tmp_path, name):
    expected = json.loads((samples / "expected.json").read_text())[f"cpuinfo/{name}.txt"]
    facts = cpu_facts((samples / f"cpuinfo/{name}.txt").read_text(), {0, 1}, tmp_path)
    assert [(kind["name"], kind["logical_cpus"]) for kind in facts["core_types"]] == CORE_TYPES[
        name
    ]
    assert facts["logical_cpus"] == expected["logical_cpus"]
    assert facts["physical_cores"] == expected["physical_cores"]
    assert facts["usable_cpus"] == facts["core_types"][0]["usable_cpus"] == 2
    assert "Serial" not in str(facts)


def test_kernel_tells_hybrid_cores_and_the_governor(tmp_path):
    for name, text in {
        "cpu_core/cpus": "0-1",
        "cpu_atom/cpus": "2",
        "system/cpu/cpu2/cpufreq/scaling_governor": "powersave",
    }.items():
        (tmp_path / "devices" / name).parent.mkdir(parents=True)
        (tmp_path / "devices" / name).write_text(text + "\n")
    cpuinfo = "".join(f"processor: {n}\nmodel name: Ultra\ncore id: {n}\n\n" for n in range(3))
    facts = cpu_facts(cpuinfo, {2}, tmp_path)
    kinds = [(kind["kind"], kind["usable_cpus"]) for kind in facts["core_types"]]
    assert kinds == [("performance", 0), ("efficiency", 1)]
    assert facts["governor"] == "powersave"


def with_sysfs(folder, files):
    for name, text in files.items():
        path = folder / "devices/system/cpu" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return folder


@pytest.mark.parametrize(
    ("each_mhz", "expected"),
    [
        ([1400] * 4 + [2200] * 2, [(4, 1400), (2, 2200)]),
        ([5100, 3300, 5100, 3300, 3300], [(2, 5100), (3, 3300)]),
        ([1800, 2420, 2420, 2840], [(1, 1800), (2, 2420), (1, 2840)]),
        ([4900, 5100, 4900, 5000], [(4, 5100)]),  # preferred cores
        ([4950, 5250, 5550, 5750, 3700], [(4, 5750), (1, 3700)]),
        ([2000, None], [(1, 2000), (1, None)]),
    ],
)
def test_cores_of_one_name_are_told_apart_by_their_frequency(tmp_path, each_mhz, expected):
    files = {f"cpu{n}/cpufreq/cpuinfo_max_freq": m * 1000 for n, m in enumerate(each_mhz) if m}
    cpuinfo = "".join(f"processor: {n}\nmodel name: One\n\n" for n in range(len(each_mhz)))
    facts = cpu_facts(cpuinfo, {0}, with_sysfs(tmp_path, files))
    assert [(kind["logical_cpus"], kind["max_mhz"]) for kind in facts["core_types"]] == expected
    assert facts["model"] == "One"


@pytest.mark.parametrize(
    ("flags", "files", "expected"),
    [
        ("hypervisor", {}, (2596, None)),
        ("hypervisor aperfmperf", {"cpufreq/boost": 1}, (None, True)),
        ("sse2", {"intel_pstate/no_turbo": 1}, (None, False)),
    ],
)
def test_boost_and_a_frequency_that_does_not_drift_are_recorded(tmp_path, flags, files, expected):
    cpuinfo = f"processor: 0\ncpu MHz: 2596.146\nflags: {flags}\n"
    facts = cpu_facts(cpuinfo, {0}, with_sysfs(tmp_path, files))
    assert (facts["nominal_mhz"], facts["boost"]) == expected


def test_record_has_thread_variables_and_nothing_personal(study, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_API_TOKEN", "hunter2")
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", f"-I{study.root.home()}/include")
    study.configure(targets={"cpu": HOST | {"env": {"LICENCE": "hunter3"}}}).measure()
    (record,) = study.records()
    assert record.conditions["variable OMP_NUM_THREADS"] == "1"
    assert record.conditions["variable POCL_EXTRA_BUILD_FLAGS"] == "-I~/include"
    words = record.model_dump_json().replace("/", '"').split('"')
    assert not {getpass.getuser(), socket.gethostname(), "hunter2", "hunter3"} & set(words)
    assert {"cpu", "memory_gib", "board", "disk", "os", "kernel", "display_server"} <= set(
        record.provenance["machine"]
    )
    assert {"library:python", "library:blas", "package:numpy"} <= set(record.uses)
