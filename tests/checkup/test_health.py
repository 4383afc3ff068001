"""The verdicts, on invented records of cards and of a CPU."""

import copy

import pytest
from invented import WRONG, Inventor

from provenbench.analysis.checkup.health import checks_of, health_of
from provenbench.analysis.checkup.results import check_results, standard_of
from provenbench.analysis.compare.comparison import estimate_between
from provenbench.analysis.diagnoses import findings_of
from provenbench.analysis.points import stored_points
from provenbench.analysis.verdict import judge
from provenbench.records.evidence import Gap
from provenbench.report.text.checkup import display_of, verdict_lines

H100 = {"name": "NVIDIA H100 80GB HBM3", "type": "gpu", "vendor": "NVIDIA", "compute_units": 132}
H100 |= {"platform": "NVIDIA CUDA", "driver": "580", "compiler": "", "opencl_version": "3.0"}
CPU = H100 | {"name": "cpu-haswell", "type": "cpu", "compute_units": 1}
CARD = {"clock_mhz": 1980, "throttled": {}, "temperature_c": [50, 60], "power_limit_w": 700}
CARD |= {"default_power_limit_w": 700, "memory_clock_mhz": 2619, "memory_bus_bits": 5120}
CARD |= {"link_generation": 5, "link_width": 16, "max_link_width": 16}
CARD |= {"corrected_errors": 0, "uncorrected_errors": 0}
FP32_PEAK = 132 * 256 * 1.98
CAPPED = {"clock_mhz": 1500, "throttled": {"power cap": 1.0}}


class Machines(Inventor):
    def check(self, name, rate, target="gpu", device=H100, card=None, more=None, **options):
        """Add a result whose rate is in GFLOP/s or GB/s: a median, or one for each round."""
        checked = {"values": 10, "loaded_s": 10, "rated_clock_mhz": 1980, "capability": 90}
        checked |= {"vector_lanes": 8, "is_virtual": device is CPU}
        checked |= {} if device is CPU else {"card": CARD | (card or {})}
        is_memory = name in ("bandwidth", "host-to-device")
        about = {"bytes" if is_memory else "flops": 1e6, "checked": checked}
        provenance = copy.deepcopy(self.template.provenance)
        provenance["device"] = device | {"pci": f"0000:{target}"}
        ms = [1 / r for r in rate] if isinstance(rate, list) else 1 / rate
        more = {"provenance": provenance, "status": "ok"} | (more or {})
        more["protocol"] = self.template.protocol | {"disturbance": 0.05}
        source = options.pop("source", "today's")
        record = self.add(target, "health", ms, about=about, more=more, check=name, **options)
        record.conditions |= {"protocol short_rounds": True, "source": source}
        return self

    @property
    def results(self):
        return check_results(stored_points(self.entries))

    def judged(self, name, baseline=None):
        if baseline and (standard := standard_of(baseline.results, "today's")):
            self.entries[-1].record.about["checked"]["baseline"] = standard
        return [check for check in checks_of(self.results) if check.name == name][-1]


@pytest.fixture
def machines(real_record):
    return lambda: Machines(real_record)


@pytest.mark.parametrize(
    ("name", "rate", "card", "status", "words"),
    [
        ("fp32", 0.97 * FP32_PEAK, {}, "healthy", "that its units allow at 1,980 MHz"),
        ("fp32", 0.8 * 0.97 * FP32_PEAK, {}, "slow", "of the speed that its units allow"),
        ("fp32", 0.73 * FP32_PEAK, CAPPED, "healthy", "at 1,500 MHz"),
        ("fp32", 0.73 * FP32_PEAK, CAPPED | {"power_limit_w": 400}, "slow", "400 of 700 W"),
        ("fp32", 0.33 * FP32_PEAK, CAPPED | {"clock_mhz": 660}, "slow", "660 of 1,980 MHz"),
        (
            *("fp32", 0.73 * FP32_PEAK),
            CAPPED | {"throttled": {"power cap": 1.0, "thermal, in hardware": 0.5}},
            *("slow", "thermal, in hardware"),
        ),
        ("bandwidth", 3100, {}, "healthy", "5,120-bit memory"),
        ("bandwidth", 0.8 * 3100, {}, "slow", "5,120-bit memory"),
        ("host-to-device", 27, {}, "healthy", "values were right"),
        ("host-to-device", 12, {}, "slow", "PCIe 5 ×16"),
    ],
)
def test_a_card_is_held_to_its_properties(machines, name, rate, card, status, words):
    check = machines().check(name, rate, card=card).judged(name)
    assert check.status == status and words in check.reason
    assert check.value == pytest.approx(rate, rel=0.02)


def test_a_card_with_cut_down_units_is_not_held_to_its_relatives_peak(machines):
    check = machines().check("fp64", 1000, device=H100 | {"name": "NVIDIA H20"}).judged("fp64")
    assert (check.status, check.expected) == ("healthy", None)


def test_other_work_makes_a_low_speed_inconclusive(machines):
    low = 0.5 * FP32_PEAK
    lost = {"lost": {"gpu": 1.0}, "disturbed": True}
    busy = machines().check("fp32", low, process=lost).judged("fp32")
    assert busy.status == "inconclusive" and "another process on the GPU" in busy.reason
    idle = {"gpu": {"others_bytes": 2**30, "throttled": []}}
    assert machines().check("fp32", low, process=idle).judged("fp32").status == "inconclusive"
    assert machines().check("fp32", FP32_PEAK, process=idle).judged("fp32").status == "healthy"
    varying = [low] * 7 + [FP32_PEAK] * 5
    assert "varied too much" in machines().check("fp32", varying).judged("fp32").reason


def test_a_baseline_judges_what_no_property_does(machines):
    def against(rate, name="integer", **baseline):
        earlier = machines().check(name, 100, device=CPU, **baseline)
        return machines().check(name, rate, device=CPU).judged(name, earlier)

    assert against(95).status == "healthy" and against(95).expected == pytest.approx(100, rel=0.02)
    assert against(80).status == "slow"
    throttled = {"process": {"lost": {"quota": 0.2}, "disturbed": True}}
    limited = machines().check("integer", 80, device=CPU, **throttled)
    assert limited.judged("integer", machines().check("integer", 100, device=CPU)).status == "slow"
    assert against(80, source="an older release's").status == "inconclusive"
    assert against(200, process={"lost": {"cpu": 0.5}}).expected is None
    assert (against(60, "bandwidth").status, against(30, "bandwidth").status) == ("healthy", "slow")


def test_diagnose_names_the_machines_that_stand_apart_from_their_like(machines):
    fleet = machines()
    for node, rate in {"a": 100, "b": 103, "c": 80, "d": 98}.items():
        fleet.check("integer", rate, node)
    fleet.check("integer", 50, "smaller", H100 | {"compute_units": 114})
    fleet.check("integer", 100, "e", more=WRONG)
    found = {f.kind: f for f in findings_of(fleet.evidence) if f.kind in ("slow", "faulty")}
    assert [point.entry.target for point in found["slow"].points] == ["c"]
    assert "of its twins' speed" in found["slow"].sentence
    assert (
        found["faulty"].sentence.startswith("e (NVIDIA H100")
        and "off by one" in found["faulty"].sentence
    )
    assert len(findings_of(fleet.evidence)) == 2
    assert verdict_lines(fleet.entries)[0].startswith("Faulty: e (NVIDIA H100")


def test_a_speed_that_falls_as_the_device_warms_is_slow(machines):
    falling, hot = [100 - 2.5 * n for n in range(12)], {"throttled": {"thermal, in software": 0.6}}
    check = machines().check("gemm", falling, card=hot).judged("warming")
    assert check.status == "slow" and "77% of its speed" in check.reason
    assert "thermal, in software" in check.reason and "from 50 to 60 °C" in check.reason
    assert machines().check("gemm", falling[::-1]).judged("warming").status == "healthy"
    assert machines().check("gemm", falling, device=CPU).judged("warming").status == "inconclusive"


def test_the_link_and_the_ecc_counts_are_judged(machines):
    narrow = machines().check("host-to-device", 26, card={"link_width": 8, "corrected_errors": 3})
    assert (narrow.judged("link").status, narrow.judged("link").value) == ("slow", 8)
    assert narrow.judged("ecc").status == "healthy" and "3 corrected" in narrow.judged("ecc").reason
    damaged = machines().check("host-to-device", 52, card={"uncorrected_errors": 1})
    assert [damaged.judged(name).status for name in ("link", "ecc")] == ["healthy", "inconclusive"]


def test_a_check_that_could_not_run_never_counts_as_passed(machines):
    def ended(status):
        return {"status": status, "reason": "no way", "processes": []}

    absent = machines().check("fp64", 1, more=ended("skipped"))
    assert health_of(checks_of(absent.results)) == "inconclusive"
    checks = checks_of(absent.check("fp32", FP32_PEAK).results)
    assert health_of(checks) == "healthy"
    assert "Not checked on NVIDIA H100 80GB HBM3: fp64 (no way)." in display_of(checks).text()
    for more in (
        ended("crashed"),
        ended("timeout"),
        ended("skipped") | {"about": {"transient": True}},
    ):
        broken = machines().check("fp32", FP32_PEAK).check("memory", 1, more=more)
        assert health_of(checks_of(broken.results)) == "inconclusive"


def test_compare_gives_no_verdict_from_the_rounds_of_one_process(machines):
    first, second = machines().check("fp32", 100, "a").check("fp32", 93, "b").results
    ratio = judge(estimate_between(first.point, second.point), "lower")
    assert ratio.verdict == "inconclusive" and ratio.ratio == pytest.approx(100 / 93, rel=0.02)


def test_a_study_is_not_healthy_while_a_check_has_no_result(machines):
    lines = machines().check("fp32", FP32_PEAK).entries
    assert verdict_lines(lines)[0].startswith("Healthy")
    assert verdict_lines(lines)[0].endswith(f"The checks ran on {lines[0].record.date[:10]}.")
    waiting = Gap("gpu", "health", {"case": "check=fp64", "check": "fp64"}, ["time"], "pending", "")
    assert (
        verdict_lines([*lines, waiting])[1]
        == "gpu is inconclusive in fp64: there is no result yet."
    )
