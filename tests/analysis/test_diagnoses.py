import pytest
from invented import Inventor

from provenbench.analysis.diagnoses import findings_of

SLOWNESS = {"fast": 1, "middle": 2, "slow": 4}


def well_behaved(record, seed=0):
    """Three targets; linear, cubic and constant-plus-linear costs; two data types; tied rivals."""
    made = Inventor(record, seed)
    for target, slow in SLOWNESS.items():
        for n in (64, 128, 256, 512):
            made.add(target, "cubic", slow * n**3 / 1e6, n=n)
            made.add(target, "overhead", slow * (50 + n), n=n)
            for implementation in ("ours", "theirs", "third"):
                made.add(
                    target,
                    "rivals",
                    slow * n,
                    about={"flops": n},
                    n=n,
                    implementation=implementation,
                )
        for precision, cost in (("fp32", 1), ("fp64", 2)):
            made.add(target, "types", slow * cost, precision=precision)
        for n in (1000, 1001, 1002):
            made.add(target, "neighbours", slow, n=n)
    return made


def kinds(made):
    return [
        (f.kind, sorted({p.row.workload for p in f.points})) for f in findings_of(made.evidence)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_well_behaved_data_yields_nothing(real_record, seed):
    assert kinds(well_behaved(real_record, seed)) == []


def test_tie_of_unequal_targets_is_one_plateau(real_record):
    made = well_behaved(real_record)
    for target in SLOWNESS:
        for n in (1, 3):
            made.add(target, "x", 10 * n, n=n)
    (finding,) = findings_of(made.evidence)
    assert (finding.kind, len(finding.points)) == ("plateau", 6)
    assert "fast is typically 4.0× as fast as slow" in finding.sentence


def test_plateau_names_the_probe_that_it_follows(real_record):
    made = well_behaved(real_record)
    for target, slow in SLOWNESS.items():
        made.add(target, "x", 10)
        for probe, ms in (("fp32", slow), ("host-to-device", 1)):
            made.add(
                target, "p", ms, about={"bytes": 1, "details": {"ceiling": probe}}, probe=probe
            )
    (finding,) = findings_of(made.evidence)
    assert "follows host-to-device, on which their probes tie too, and not fp32" in finding.sentence


def test_classes_are_not_held_against_each_other(real_record):
    made = well_behaved(real_record)
    made.add("fast", "x", 10)
    made.add("slow", "x", 10, "historical")
    made.add("middle", "x", [1, 1, 1, 1, 1, 9], "excluded")
    assert kinds(made) == []


def test_inversion(real_record):
    made = well_behaved(real_record)
    made.add("fast", "x", 10)
    made.add("slow", "x", 5)
    assert kinds(made) == [("inversion", ["x"])]


@pytest.mark.parametrize(
    ("kind", "cases"),
    [
        ("plateau", [{"ms": 10, "precision": p} for p in ("f32", "bf16", "u8")]),
        ("cliff", [{"ms": ms, "n": n} for n, ms in ((1, 1), (2, 2), (4, 20), (8, 40))]),
        ("outlier", [{"ms": [10, 10.1, 30, 9.9, 10, 10.05]}]),
        ("noisy", [{"ms": [10, 13, 8, 11, 7, 12]}]),
        ("drift", [{"ms": [10, 10.2, 10.4, 10.6, 10.8, 11]}]),
        ("throttled", [{"ms": 10, "process": {"gpu": {"throttled": ["power cap"]}}}]),
        ("dispatch-bound", [{"ms": 10, "process": {"device_ms": [1]}}]),
        ("governor", [{"ms": 10, "more": {"conditions": {"case": {}, "governor": "powersave"}}}]),
    ],
)
def test_fault_is_found_and_nothing_else(real_record, kind, cases):
    made = well_behaved(real_record)
    for case in cases:
        made.add("fast", "x", **case)
    assert kinds(made) == [(kind, ["x"])]


@pytest.mark.system
def test_published_example_flags_the_rnn_rows_and_run_a(study):
    study.command("init", ".", "--example", "published")
    study.edit("config/config.yaml", "square-512, square-1024, nlp-qkv]", "nlp-qkv]")
    study.edit("config/config.yaml", "imports:", "protocol: {processes: 1, seconds: 0}\nimports:")
    study.command("run")
    findings = {f["kind"]: f for f in study.json("diagnose") if f["evidence"] == "historical"}
    assert findings.keys() == {"plateau", "outlier", "noisy"}
    assert [row["case"][8:17] for row in findings["plateau"]["rows"]] == ["Recurrent"] * 6
    assert [findings["outlier"]["rows"][0][n] for n in ("label", "median")] == ["A", 109.7479]
    page = (study.root / "results/report.html").read_text()
    assert "Credit: the OA project" in page and "(run A) gives 110 ms" in page
    assert sum(row["evidence"] == "carried-forward" for row in study.rows()) == 8
