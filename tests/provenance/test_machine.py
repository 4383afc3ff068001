import getpass
import json
import socket

import pytest
from studies import HOST

from provenbench.provenance.cpu import cpu_facts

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
