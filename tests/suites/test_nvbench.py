"""`suite: nvbench`, on output that was recorded on a GPU and that `nvbench/replay.py` replays."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from studies import StudyFolder, assert_no_figure

from provenbench.formats.json_files import read_nvbench
from provenbench.measure.suites.harness import Output
from provenbench.measure.suites.nvbench import Nvbench
from provenbench.model.placeholders import fill_words
from provenbench.study.config import WorkloadEntry

RECORDED = Path(__file__).with_name("nvbench")
REPLAY = [sys.executable, "-I", "-S", str(RECORDED / "replay.py")]
GPU_TIMES_US = {
    "plain": 12.84,
    "scale T=I32 Elements=2^20": 6.95,
    "scale T=I32 Elements=2^24": 53.60,
    "scale T=F64 Elements=2^20": 8.53,
    "scale T=F64 Elements=2^24": 72.73,
    "spin Duration (us)=33.333": 36.60,
    "spin Duration (us)=50": 53.41,
    "spin Duration (us)=100": 103.93,
    "text Text=a::b": 43.30,
    "text Text={study} x=$y": 124.16,
    "text Text=a, b [c]": 83.71,
    "text Text=": 3.06,
    "sized T=Bytes": 13.03,
    "sized T=Bytes #2": 33.23,
    "2 of a name": 23.11,
    "2 of a name #2": 43.17,
    "square Rows=2 Columns=2": 23.02,
    "faulty Fault=none": 12.93,
}


def measured(study, *flags):
    entry = {"command": [*REPLAY, *flags], "suite": "nvbench"}
    return {row["benchmark"]: row for row in study.configure({"kernels": entry}).measure()}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return measured(StudyFolder(tmp_path_factory.mktemp("nvbench")))


class Suite:
    """The harness and the stand-in, without a study."""

    def __init__(self, folder, *flags, wrapper=()):
        self.folder, self.skipped_words = folder, len(wrapper)
        self.harness = Nvbench(WorkloadEntry(command=[*wrapper, *REPLAY, *flags], suite="nvbench"))
        self.names = self.harness.names(self.run)

    def run(self, invocation):
        words = fill_words(invocation["words"][self.skipped_words :], {"report": self.folder})
        stdout = subprocess.run(words, check=True, capture_output=True, text=True).stdout
        return Output(stdout, {path.name: path.read_bytes() for path in self.folder.iterdir()})

    def flags(self, *names):
        return " ".join(self.harness.invocation(names, 0.25)["words"][len(REPLAY) :])

    def results(self, *names):
        return list(self.harness.results(self.run(self.harness.invocation(names, 0.25))))


def test_each_state_has_its_own_cold_gpu_time_on_the_first_gpu(rows):
    on_gpu = [row for row in rows.values() if row["device"] == "NVIDIA H200" and row["median"]]
    assert {row["benchmark"]: round(row["median"], 2) for row in on_gpu} == GPU_TIMES_US
    assert {(row["status"], row["unit"]) for row in on_gpu} == {("unverified", "us")}


def test_cpu_only_state_claims_no_gpu(rows):
    assert rows["host"]["median"] == pytest.approx(200.15, abs=0.01)
    assert "H200" not in rows["host"]["device"]
    assert rows["host"]["driver"] == "none"


def test_state_that_throws_fails_alone(rows):
    assert_no_figure(rows["faulty Fault=answer"], "crashed", "the answer is wrong")
    assert_no_figure(rows["faulty Fault=address"], "crashed", "cudaErrorIllegalAddress")
    assert sum(row["status"] == "crashed" for row in rows.values()) == 2


def test_state_that_skips_itself_is_skipped(rows):
    assert_no_figure(rows["square Rows=1 Columns=2"], "skipped", "It is not square.")


def test_older_release_is_measured_on_a_throttled_gpu(study):
    older = "--refuse", "--no-batch", "--refuse", "--min-time", "--device-of-cpu", "-1753985200"
    found = measured(study, *older, "--throttled", "plain", "-b", "plain", "-b", "host")
    medians = {name: round(row["median"], 2) for name, row in found.items()}
    assert medians == {"plain": 12.84, "host": 200.15}


def test_only_the_chosen_states_run(tmp_path):
    suite = Suite(tmp_path)
    chosen = ["scale T=F64 Elements=2^20", "spin Duration (us)=33.333", "text Text=a::b"]
    assert [result.workload for result in suite.results(*chosen)] == chosen
    report = json.loads((tmp_path / "nvbench.json").read_text())
    assert [len(benchmark["states"]) for benchmark in report["benchmarks"]] == [1, 1, 1]
    assert suite.flags("plain").endswith("--devices 0 --timeout 0.250000 --no-batch")


def test_flags_of_the_user_stay_with_their_benchmark(tmp_path):
    flags = "-d 1 -b spin -b scale -a T=F64 --min-samples 50"
    suite = Suite(tmp_path, *flags.split())
    assert suite.names[2:] == ["spin Duration (us)=100", *list(GPU_TIMES_US)[3:5]]
    spin, scale = suite.flags(*suite.names[2:4]).split("--benchmark")[1:]
    assert ("--min-samples" in spin, "--timeout" in spin) == (False, True)
    assert ("--min-samples 50" in scale, "--timeout" in scale) == (True, False)
    assert [result.device for result in suite.results(*suite.names)] == ["Second GPU"] * 5


def test_flags_of_a_wrapper_are_not_taken_for_those_of_nvbench(tmp_path):
    suite = Suite(tmp_path, wrapper=["wrap", "-b", "/data", "-a", "-d", "--device", "/dev/gpu"])
    assert len(suite.names) == 22
    assert [result.device for result in suite.results("plain")] == ["NVIDIA H200"]


@pytest.mark.parametrize(
    ("chosen", "axis", "values"),
    [
        (
            "scale",
            "Elements [pow2] = [10 : 15 : 4]",
            ["T=I32 Elements=2^10", "T=I32 Elements=2^14"],
        ),
        ("scale", "Elements=[512, 768]", ["T=I32 Elements=512", "T=I32 Elements=768"]),
        ("spin", "Duration (us)=[.1:.3:.1]", [f"Duration (us)=0.{n}" for n in (1, 2, 3)]),
        ("text", "Text=[x:y, z]", ["Text=x:y", "Text=z"]),
    ],
)
def test_axis_of_the_user_replaces_the_listed_values(tmp_path, chosen, axis, values):
    names = Suite(tmp_path, "-b", chosen, "-a", axis).names
    assert [name for name in names if "F64" not in name] == [f"{chosen} {v}" for v in values]


def test_placeholder_in_an_axis_is_refused(tmp_path):
    with pytest.raises(ValueError, match="has a placeholder"):
        Suite(tmp_path, "-b", "text", "-a", "Text={text}")


def test_state_on_several_gpus_fails(tmp_path):
    (result,) = Suite(tmp_path, "--devices", "all").results("plain")
    assert (result.status, "on 2 GPUs" in result.reason) == ("crashed", True)


def test_state_that_stays_throttled_says_so(tmp_path):
    (result,) = Suite(tmp_path, "--throttled", "plain", "--timeout", "1").results("plain")
    assert (result.status, "throttled in every sample" in result.reason) == ("crashed", True)


def test_import_tells_a_throw_from_a_skip_and_a_cpu_from_a_gpu():
    results = list(read_nvbench(json.loads((RECORDED / "report.json").read_text())))
    failures = [(r.workload, r.status) for r in results if r.status != "unverified"]
    assert failures == [("square", "skipped"), ("faulty", "crashed"), ("faulty", "crashed")]
    assert [result.workload for result in results if not result.device] == ["host"]
