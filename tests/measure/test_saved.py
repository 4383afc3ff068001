"""`bench`, `time` and `judge` save records that the other commands can read."""

import functools
import itertools
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from archives import members
from studies import by

import provenbench as pb
from provenbench.files.layout import Results
from provenbench.measure import in_process
from provenbench.measure.draft import LEAST_SHORT_ROUNDS
from provenbench.records.store import Store
from provenbench.worker.timing.sampling import with_rounds

pytestmark = pytest.mark.system

PROBLEM = """
import time, torch

rows = 4

class {}(torch.nn.Module):
    def forward(self, x):
        time.sleep({})
        return x + {}

def get_inputs():
    return [torch.rand(rows, 8)]

def get_init_inputs():
    return []
"""


def double(x):
    return 2 * x


def sleepy(x):
    time.sleep(0.01)
    return 2 * x


def crashes(x):
    raise OSError(f"no {Path.home()}/weights.bin")


bench = functools.partial(
    pb.bench, inputs=lambda rng: (rng.standard_normal(64),), reference=double, seconds=0.01
)


def records_in(folder):
    return list(Store(Results(folder / "results")).all())


def published(study, folder):
    """Return the text of a folder's report, once its bundle has been verified."""
    (folder / "private.txt").write_text("unrelated")
    study.command("-C", folder, "report")
    study.command("-C", folder, "bundle")
    bundle = folder / "results/bundle.zip"
    study.command("verify", bundle)
    ids = {record.id for record in records_in(folder)}
    assert set(pb.load_results(bundle, all=True)["id"].dropna()) == ids
    rows = study.json("-C", folder, "results", "--all")
    assert {row["id"] for row in rows if row["id"]} == ids
    for name, content in members(bundle).items():
        assert "private.txt" not in name
        assert f"{Path.home()}/".encode() not in content and b"of my shell" not in content, name
    return (folder / "results/report.md").read_text().replace("\\", "")


def test_benches_add_up_in_one_folder(study, monkeypatch):
    monkeypatch.setenv("SOME_SETTING", "of my shell")
    folder = study.root / "saved"
    first = bench([sleepy, double, np.negative, crashes], save=folder)
    second = bench({"double": sleepy, "other": double}, save=str(folder))
    rows = by(pb.load_results(folder, all=True).to_dict("records")[:4], "implementation")
    for shown in first.to_dict("records"):
        row = rows[shown["name"]]
        assert row["status"] == shown["status"]
        assert row["median"] == pytest.approx(shown["median"], nan_ok=True)
    assert rows["negative"]["status"] == "wrong" and "~/weights.bin" in rows["crashes"]["reason"]

    passed = [record for record in records_in(folder) if record.processes]
    assert len({record.key for record in passed}) == 4
    for record in passed:
        assert record.uses["package:numpy"] == np.__version__ and record.uses["code:function"]
        assert record.provenance["machine"]["cpu"]["model"] == record.device
        assert record.about["details"]["sampled_in"] == "one process"
        partners = [other for other in passed if other.session == record.session]
        taken = [[*other.processes, *other.set_aside] for other in partners]
        assert len({frozenset(p.round for p in side) for side in taken}) == 1
        # The sides keep the same rounds, unless they were hardly ever undisturbed together.
        calm = set.intersection(*({p.round for p in side if not p.disturbed} for side in taken))
        kept = {tuple(p.round for p in other.processes) for other in partners}
        assert len(kept) == 1 or 2 * len(calm) <= LEAST_SHORT_ROUNDS
    report = published(study, folder)
    assert report.index(second.answer) < report.index(first.answer)
    assert "short rounds within one process" in report and "`negative`: wrong" in report


@pytest.mark.parametrize("taken", ["Snakefile", "config", "config/config.yaml", "results", "."])
def test_a_bad_folder_is_refused_before_any_call(study, taken):
    file = study.write(Path("saved", taken), "the user's")
    with pytest.raises(ValueError, match="`save`: "):
        bench(lambda x: pytest.fail("it was called"), save=study.root / "saved")
    assert [path for path in study.root.rglob("*") if path.is_file()] == [file]
    assert file.read_text() == "the user's"


def test_a_study_keeps_its_config(study):
    config = study.write("config/config.yaml", "workloads: {}  # mine\n")
    bench(double, save=study.root)
    assert config.read_text() == "workloads: {}  # mine\n" and len(records_in(study.root)) == 1


def test_bench_writes_nothing_and_runs_in_any_thread(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor() as pool:
        assert list(pool.submit(bench, [double, sleepy]).result()["status"]) == ["ok", "ok"]
    assert not any(tmp_path.iterdir())


def test_bench_leaves_the_callers_alarm():
    before = signal.setitimer(signal.ITIMER_REAL, 1000)
    bench(double)
    assert signal.setitimer(signal.ITIMER_REAL, *before)[0] > 0


@pytest.mark.parametrize("options", [["--any-output"], ["--runs", 2]], ids=["verdict", "withheld"])
def test_time_saves_its_answer(study, options):
    done = study.command("time", "echo a", "sh -c 'sleep 0.05'", *options, "--save", "saved")
    assert done.stdout.splitlines()[-1] in published(study, study.root / "saved")
    page = (study.root / "saved/results/report.html").read_text()
    answer, counts = re.search('<p id="answer">(.*?)<p id="counts">(.*?)</p>', page, re.S).groups()
    assert "<code>echo a</code>" in answer and "pending" not in counts
    status = study.command("-C", "saved", "status").stdout
    assert "not measured yet" in status and "paired" not in status


def test_judge_saves_a_study_that_repeats_it(study, torch):
    study.write("problem.py", PROBLEM.format("Model", 0.01, 1))
    study.write("quick.py", PROBLEM.format("ModelNew", 0, 1))
    study.write("off.py", PROBLEM.format("ModelNew", 0, 2))
    options = "--set", "rows=2", "--device", "cpu", "--seconds", 0.01, "--processes", 1
    words = "judge", "problem.py", "off.py", "quick.py", *options, "--save", "saved"
    answer = study.command(*words, status=1).stdout.splitlines()[-1]
    folder = study.root / "saved"
    records = {record.about["side"]["name"]: record for record in records_in(folder)}
    assert records["off"].status == "wrong" and "is off by" in records["off"].reason
    files = [Path(use).name for use, digest in records["quick"].uses.items() if "file:" in use]
    assert files == ["problem.py", "quick.py"] and records["quick"].uses["package:torch"]
    assert answer.startswith("`quick` passes") and answer in published(study, folder)

    study.command("-C", folder, "run", status=1)
    rows = by(study.json("-C", folder, "results"), "id").values()
    again = {row["case"]: row["status"] for row in rows}
    assert again == {record.case: record.status for record in records.values()}
    shapes = {repr(record.about["operands"]) for record in records_in(folder) if record.processes}
    assert len(shapes) == 1 and "[2, 8]" in shapes.pop()


@pytest.mark.parametrize(
    ("first_ms", "later_ms", "passes", "verdict"),
    [(1, 1, 1, "same"), (1.4, 1.4, 1, "worse"), (1.1, 1.1, 2, "worse"), (1.1, 0.97, 3, "same")],
    ids=["equal", "clear", "confirmed", "only on the first buffers"],
)
def test_a_small_difference_must_hold_on_new_buffers(
    monkeypatch, first_ms, later_ms, passes, verdict
):
    outcomes, rng = [], np.random.default_rng(0)

    def with_chosen_times(sampler, result):
        outcomes.append(outcome := with_rounds(sampler, result))
        ms = 1 if len(outcomes) % 2 else first_ms if len(outcomes) == 2 else later_ms
        for short_round in outcome["measurement"]["rounds"]:
            samples = {"time": [ms * rng.normal(1, 0.01)]}
            short_round.update(samples=samples, lost={}, calls=20, mean_over_median=1)
        return outcome

    monkeypatch.setattr(in_process, "with_rounds", with_chosen_times)
    table = bench({"a": double, "b": double})
    assert (len(outcomes), table["verdict"][1]) == (2 * passes, verdict)


@pytest.mark.parametrize(
    ("calls", "slow_round", "passes", "verdict"),
    [
        (20, None, 1, "better"),
        (8, None, 2, "better"),
        (2, None, 1, "better"),
        (8, 14, 3, "inconclusive"),
    ],
    ids=["many calls", "too few to meet a cost", "too slow to seek one", "a cost in the 112th"],
)
def test_bench_seeks_a_rare_cost(monkeypatch, calls, slow_round, passes, verdict):
    outcomes, rng, rounds_of_b = [], np.random.default_rng(0), itertools.count(1)

    def with_chosen_times(sampler, result):
        outcomes.append(outcome := with_rounds(sampler, result))
        is_b = not len(outcomes) % 2
        for short_round in outcome["measurement"]["rounds"]:
            samples = {"time": [(0.5 if is_b else 1) * rng.normal(1, 0.01)]}
            excess = 90 if is_b and next(rounds_of_b) == slow_round else 1
            short_round.update(samples=samples, lost={}, calls=calls, mean_over_median=excess)
        return outcome

    monkeypatch.setattr(in_process, "with_rounds", with_chosen_times)
    table = bench({"a": double, "b": double})
    assert (len(outcomes), table["verdict"][1]) == (2 * passes, verdict)


def test_a_saved_bundle_names_the_outside_files_that_it_needs(study):
    study.write("data.txt", "some words")
    study.command("time", "cat data.txt", "--runs", 2, "--save", "saved")
    said = study.command("-C", study.root / "saved", "bundle")
    assert "data.txt" in (said.stdout + said.stderr).partition("needed to reproduce")[2]
