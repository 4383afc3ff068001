import pytest
from studies import SAXPY

from provenbench.model.errors import MachineFault
from provenbench.provenance import probe
from provenbench.records.planned import planned_cases
from provenbench.sweep.plan import GROUP_CASES, comparator_axes, in_groups


def test_rivals_share_a_group_whatever_the_order_of_axes(study):
    axes = {
        "implementation": ["builtin", "clblast", "numpy"],
        "shape": [f"{m}x1x1" for m in range(1, 41)],
    }
    loaded = study.configure({"m": {"uses": "gemm", "axes": axes}}).load()
    groups = in_groups(planned_cases(loaded, "cpu", loaded.workloads["m"], probe.Probe()))
    assert sum(map(len, groups)) == 120
    for group in groups:
        assert len(group) == 3 * len({s.case.axes["shape"] for s in group}) <= GROUP_CASES


def test_stating_a_default_or_reordering_axes_reruns_nothing(study):
    axes = {"shape": "2x2x2", "implementation": "numpy"}
    (first,) = study.configure({"m": {"uses": "gemm", "axes": axes}}).measure()
    axes = {"implementation": "numpy", "precision": "fp32", "shape": "2x2x2"}
    (again,) = study.configure({"m": {"uses": "gemm", "axes": axes}}).measure()
    assert again == first | {"case": "implementation=numpy,precision=fp32,shape=2x2x2"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("timeout: 900", "timeout: 99", "protocol timeout 900.0 → 99.0"), ("", "", "file data ")],
)
def test_status_says_why(study, old, new, said):
    study.write("saxpy.py", SAXPY)
    study.write("data/a.txt", "1")
    study.configure({"s": {"uses": "saxpy.py", "files": ["data"]}}).measure()
    assert "nothing to measure" in study.command("status").stdout
    if old:
        study.edit("config/config.yaml", old, new)
    else:
        study.write("data/b.txt", "2")
    assert said in study.command("status").stdout


def test_record_of_other_hardware_is_historical(study, monkeypatch):
    real = probe.machine_facts(study.root)
    with monkeypatch.context() as patch:
        other = real | {"cpu": real["cpu"] | {"model": "Old CPU"}}
        for module in ("provenance.probe", "measure.group"):
            patch.setattr(f"provenbench.{module}.machine_facts", lambda root: other)
        study.configure().measure()
    assert f"cpu Old CPU → {real['cpu']['model']}" in study.command("status").stdout
    assert [row["evidence"] for row in study.rows(everything=True) if row["id"]] == ["historical"]


def test_source_edited_during_the_sweep_stores_nothing(study):
    study.write(
        "saxpy.py", SAXPY + "            print('#', file=open(__file__, 'a'), flush=True)\n"
    )
    with pytest.raises(MachineFault, match="changed during the sweep"):
        study.configure().measure()
    assert study.records() == []


@pytest.mark.system
def test_damaged_record_is_named_and_measured_again(study):
    study.configure().measure()
    (path,) = study.root.glob("results/records/*/*/*.json")
    path.write_text(path.read_text()[:500])
    assert f"{path.name}: damaged" in study.command("results").stderr
    assert study.measure()[0]["status"] == "ok"
    assert len(path.read_text()) == 500


def test_commits_are_measured_together(study):
    build = {"command": "make", "source": ".", "ref": "{commit}"}
    axes = {"commit": ["old", "new"], "n": list(range(GROUP_CASES))}
    entry = {"command": "{build}/main {n}", "build": build, "axes": axes, "check": "none"}
    loaded = study.configure({"w": entry}).load()
    workload = loaded.workloads["w"]
    groups = in_groups(
        planned_cases(loaded, "cpu", workload, probe.Probe()), comparator_axes(workload)
    )
    commits = [[planned.case.stated["commit"] for planned in group] for group in groups]
    assert commits == [["old", "new"] * (GROUP_CASES // 2)] * 2
