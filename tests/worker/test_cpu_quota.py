"""A cgroup's CPU quota slows a process on an idle machine, and counts as disturbance."""

import contextlib
import os

import pytest
from studies import SAXPY, lacking

from provenbench.worker import cgroups
from provenbench.worker.timing import scheduling

SPIN = "i=0; while [ $i -lt 40000 ]; do i=$((i+1)); done"


@pytest.fixture
def fifth_of_a_cpu():
    """Move this process into a real group whose parent has a quota of a fifth of a CPU."""
    is_v1 = (cgroups.ROOT / "cpu/cpu.cfs_quota_us").exists()
    top = (cgroups.ROOT / "cpu").resolve() if is_v1 else cgroups.ROOT
    home = next((f for f in cgroups.folders() if f.is_dir() and f.is_relative_to(top)), top)
    parent = (home if is_v1 else top) / f"provenbench-test-{os.getpid()}"
    # With a small quota and the highest weight, the group reaches its quota on a busy machine too.
    quota = {"cpu.max": "2000 10000", "cpu.weight": "10000"}
    if is_v1:
        quota = {"cpu.cfs_period_us": "10000", "cpu.cfs_quota_us": "2000", "cpu.shares": "262144"}
    with contextlib.ExitStack() as undo:
        try:
            for folder in (parent, parent / "child"):
                folder.mkdir()
                undo.callback(folder.rmdir)
            for name, text in quota.items():
                (parent / name).write_text(text)
            (parent / "child/cgroup.procs").write_text(str(os.getpid()))
        except OSError:
            lacking("the right to make a cgroup with a CPU quota")
        undo.callback((home / "cgroup.procs").write_text, str(os.getpid()))
        yield


@pytest.mark.system
def test_a_throttled_process_is_disturbed(study, fifth_of_a_cpu):
    study.write("w.py", SAXPY)
    scripts = {"command": SPIN, "children": f"({SPIN}); true", "sleeping": "sleep 0.5"}
    workloads = {n: {"command": ["sh", "-c", s], "check": "none"} for n, s in scripts.items()}
    workloads["python"] = {"uses": "w.py", "protocol": {"seconds": 0.2}}
    rows = study.configure(workloads, protocol={"processes": 1, "disturbance": 0.05}).measure()
    disturbed = {row["workload"] for row in rows if "disturbed" in row["details"]}
    busy = {"command", "children", "python"}
    assert disturbed >= busy
    for record in study.records():
        shares = [process.lost.get("quota", 0) for process in record.processes]
        assert (min(shares) > 0.05) == (record.workload in busy)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        pytest.param(
            "0::/pod/job",
            {
                "pod/cpu.max": "50000 100000",
                "pod/cpu.stat": "nr_throttled 9\nthrottled_usec 2500000",
            }
            | {"pod/job/cpu.max": "max 100000", "pod/job/cpu.stat": "throttled_usec 0"},
            id="v2, on the parent",
        ),
        pytest.param(
            "0::/",
            {"cpu.max": "max 100000", "cpu.stat.local": "throttled_usec 2500000"},
            id="v2, on a parent that a container hides",
        ),
        pytest.param(
            "5:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}
            | {"cpu,cpuacct/cpu.stat": "throttled_time 2500000000"},
            id="v1, mounted at the container's group",
        ),
    ],
)
def test_each_layout_of_cgroups_gives_the_throttled_time(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_throttling_files", cgroups._throttling_files.__wrapped__)
    assert cgroups.throttled_s() == pytest.approx((2.5,))


@pytest.mark.parametrize(
    ("cpu_s", "waited_s", "lost"),
    [
        pytest.param(0.25, 0.75, {"quota": 0.75}, id="throttled"),
        pytest.param(0.25, 0, {"quota": 0.25}, id="the kernel does not tell of waiting"),
        pytest.param(0.001, 0, {}, id="asleep while others are throttled"),
    ],
)
def test_what_a_quota_costs(monkeypatch, cpu_s, waited_s, lost):
    """In one second on an idle core, the group is throttled for 0.75 s."""

    def snapshot(at_s, cpu_s, throttled_s):
        total = f"0 0 0 {round(100 * (at_s - cpu_s))} 0 0 0 0".encode()
        return scheduling.Snapshot(at_s, cpu_s, 0, {b"cpu": total, b"cpu0": b""}, (throttled_s,))

    monkeypatch.setattr(scheduling.Snapshot, "now", lambda: snapshot(1, cpu_s, 0.75))
    losses = scheduling.Losses()
    losses.add(snapshot(0, 0, 0), scheduling.Threads(cpu_s, waited_s), {0})
    assert losses.lost == lost
