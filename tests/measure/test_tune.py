import csv
import json

import pytest
from studies import HOST, POCL, SAXPY, by

pytestmark = pytest.mark.system

# Sleeps stand in for speed, far enough apart that a busy machine cannot reorder them.
TUNABLE = f"""{SAXPY}
    class Tunable(Saxpy):
        way = "slow"
        tunable = {{"way": ["wrong", "crash", "hang", "no build", "fast", "slow"]}}

        def setup(self, device):
            assert self.way != "no build"

        def run(self, x, y, out):
            import os, time
            if self.way == "crash":
                os.abort()
            time.sleep({{"hang": 999, "slow": 0.1, "fast": 0.01}}.get(self.way, 0))
            super().run(x, y, out)
            out += self.way == "wrong"
"""


def test_tune_survives_bad_candidates_and_its_winner_enters_the_key(study):
    study.write("saxpy.py", TUNABLE)
    (before,) = study.configure({"w": {"uses": "saxpy.py"}}, protocol={"timeout": 6}).measure()
    study.command("run", "--", "tune")
    with (study.root / "results/tuned/cpu/w/grid.csv").open() as file:
        grid = {row["way"]: (row["status"], row["chosen"]) for row in csv.DictReader(file)}
    assert grid == {
        **dict.fromkeys(("", "slow"), ("ok", "False")),
        **dict.fromkeys(("crash", "no build"), ("crashed", "False")),
        **{"wrong": ("wrong", "False"), "hang": ("timeout", "False"), "fast": ("ok", "True")},
    }
    assert (study.root / "results/tuned/cpu/w/grid.png").exists()
    assert 'tuned none → way="fast"' in study.command("status").stdout
    (after,) = study.measure()
    assert (after["tuned"], after["key"] != before["key"]) == ('way="fast"', True)
    study.command("bundle")
    study.command("verify", "results/bundle.zip")


def test_parameters_belong_to_a_driver(study, plug_in):
    study.write("saxpy.py", TUNABLE.replace('"wrong", "crash", "hang", "no build", ', ""))
    study.configure(targets={"card": HOST | {"device": {"type": "cpu"}}})
    plug_in("pocl-7")
    study.command("tune")
    for driver, tuned in (("pocl-6", None), ("pocl-7", 'way="fast"')):
        plug_in(driver)
        assert study.measure()[0]["tuned"] == tuned


def test_gemm_and_clblast(study):
    axes = {"shape": "40x40x40", "implementation": ["builtin", "clblast", "clblast-tuned"]}
    study.configure({"m": {"uses": "gemm", "axes": axes}}, {"d": POCL})
    assert study.command("tune", "--budget", 2).stdout.count(" tried") == 2
    rows = by(study.measure(), "implementation")
    assert {row["status"] for row in rows.values()} == {"ok"}

    direct = "KWID=2 MDIMAD=8 MDIMCD=8 NDIMBD=8 NDIMCD=8 PADA=1 PADB=1 VWMD=1 VWND=1 PRECISION=32"
    tuner = {"kernel_family": "xgemm_direct_1", "precision": "32", "best_time": "1.0"}
    tuner |= {"device": rows["builtin"]["device"], "best_parameters": f"{direct} WGD=16"}
    study.write("theirs.json", json.dumps(tuner))
    study.write("other.json", json.dumps(tuner | {"device": "Another GPU"}))
    assert "Another GPU" in study.command("tune", "other.json", status=2).stderr
    study.command("tune", "theirs.json")
    assert "XgemmDirect.WGD=16" in study.measure()[2]["tuned"]
    # Parameters that leave most of C unwritten do reach the library, and the gate refuses them.
    study.write("theirs.json", json.dumps(tuner | {"best_parameters": f"{direct} WGD=12"}))
    study.command("tune", "theirs.json")
    rows = study.measure()
    assert [row["status"] for row in rows] == ["ok", "ok", "wrong"], rows[2]["reason"]
    assert "is NaN or was never written" in rows[2]["reason"]
