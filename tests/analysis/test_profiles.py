"""What an explanation makes of invented profiles."""

import json

import numpy as np
import pytest
from invented import Inventor

from provenbench.analysis.efficiency import ceilings_of
from provenbench.analysis.points import points_of
from provenbench.analysis.profiles.breakdown import ProfiledSide
from provenbench.analysis.profiles.explanation import explained
from provenbench.analysis.profiles.frames import stack_of
from provenbench.records.record import Process
from provenbench.report.text import explanations, profile_exports

BEFORE = {"main parse": 50, "main checksum": 10, "main write": 30, "main parse lex": 10}


@pytest.fixture
def made(real_record):
    conditions = {n: v for n, v in real_record.conditions.items() if n != "command"}
    return Inventor(real_record.model_copy(update={"conditions": conditions}))


def side_of(made, profiler, profiles, walls_ms, target="t", about=None):
    processes = [Process(samples={"time": [ms]}, round=n) for n, ms in enumerate(walls_ms, 1)]
    record = made.add(target, "w", 1, about=about, more={"processes": processes})
    return ProfiledSide(target, record, profiler, dict(enumerate(profiles, 1)))


def sampled(made, costs, speeds=(1,) * 8, samples=600, luck=0.0):
    """A side whose stacks take so many ms. Each process has a speed, and luck for each function."""
    profiles, walls_ms = [], []
    for speed in speeds:
        times = np.array(list(costs.values())) * np.exp(luck * made.rng.normal(size=len(costs)))
        counts = made.rng.multinomial(samples, times / times.sum())
        stacks = [[(name, "prog") for name in stack.split()] for stack in costs]
        profiles.append({"stacks": [pair for pair in zip(stacks, counts, strict=True) if pair[1]]})
        walls_ms.append(times.sum() * speed)
    return side_of(made, "py-spy", profiles, walls_ms)


def between(made, before, after, **options):
    return explained("", [sampled(made, before, **options), sampled(made, after, **options)], {})


def test_the_answer_names_the_function_its_ratio_and_its_share(made):
    found = between(made, BEFORE, BEFORE | {"main checksum": 25, "main write": 31}, samples=10**7)
    said = "`checksum` takes 2.5× as long, and accounts for 94% of the difference."
    assert explanations.answer(found) == said
    first, second, *_ = profile_exports.as_dicts([found])
    assert (first["name"], first["kind"], first["unit"]) == ("checksum", "function", "ms")
    assert (first["a"], first["b"], first["change"]) == pytest.approx((10, 25, 15), abs=0.02)
    assert first["change_low"] < 15 < first["change_high"]
    assert (first["is_cause"], second["name"], second["is_cause"]) == (True, "write", False)
    assert first["with_callees_b"] == first["b"] and first["calls_a"] is None


@pytest.mark.parametrize(("pairs", "luck"), [(3, 0), (3, 0.05), (8, 0.1)])
def test_noise_is_rarely_named(made, pairs, luck):
    costs = {f"main f{n}": 100 / (n + 1) for n in range(12)}
    runs = (between(made, costs, costs, speeds=[1] * pairs, luck=luck) for _ in range(60))
    assert sum(bool(found.causes) for found in runs) <= 3


def test_a_disturbed_process_and_a_changing_machine_name_no_other_function(made):
    speeds = [1, 1.7, 1, 1.7, 1, 1, 1, 1]
    a = sampled(made, BEFORE, speeds, samples=5000)
    b = sampled(made, BEFORE | {"main parse lex": 16}, [*speeds[:-1], 3], samples=5000)
    found = explained("", [a, b], {})
    assert [frame.name for frame in found.sure] == ["lex"] and len(found.rounds) == 7
    assert found.total.amount == pytest.approx(6, abs=0.1)


def test_a_renamed_function_is_removed_and_added_and_is_no_cause(made):
    after = {stack.replace("checksum", "crc"): ms for stack, ms in BEFORE.items()}
    found = between(made, BEFORE, after, samples=10**6)
    rows = {row["name"]: row for row in profile_exports.as_dicts([found])}
    assert (rows["checksum"]["verdict"], rows["checksum"]["b"]) == ("removed", 0)
    assert (rows["crc"]["verdict"], rows["crc"]["a"]) == ("added", 0) and not found.causes
    slower = between(made, BEFORE, after | {"main crc": 40}, samples=10**7)
    assert explanations.answer(slower).startswith("B runs `crc` (40.0 ms) in place of `checksum`")


def test_a_shared_callee_is_traced_to_its_caller(made):
    before = BEFORE | {"main parse copy": 5, "main write copy": 5}
    found = between(made, before, before | {"main write copy": 25}, samples=10**5)
    assert next(explanations.details(found)).endswith("`copy` is mostly in calls from `write`.")


def test_native_work_is_traced_to_its_python_caller(made):
    def side(samples):
        outer, native = [("run", "/w.py")], [("sort", "/x.so"), ("partition", "/x.so")]
        stacks = [(outer, 1000), ([*outer, ("tidy", "/w.py"), *native], samples)]
        return side_of(made, "py-spy", [{"stacks": stacks}] * 8, [1 + samples / 1000] * 8)

    said = next(explanations.details(explained("", [side(100), side(900)], {})))
    assert said.endswith("`partition` is mostly in calls from `tidy`.")


def test_a_spread_difference_is_placed_in_the_function_that_holds_it(made):
    parts = {f"main load step{n}": 4 for n in range(8)}
    after = BEFORE | dict.fromkeys(parts, 8)
    found = between(made, BEFORE | parts, after, samples=10**5)
    assert explanations.answer(found).startswith("The difference lies in `load` and the functions")


def test_one_side_has_the_largest_share_first(made):
    found = explained("", [sampled(made, BEFORE, samples=10**7)], {})
    rows = profile_exports.as_dicts([found])
    assert [row["name"] for row in rows[:2]] == ["parse", "write"]
    assert rows[0]["with_callees_a"] == pytest.approx(60, abs=0.05)
    assert rows[0]["b"] is rows[0]["change"] is None
    assert explanations.answer(found) == "`parse` takes the largest share, 50%: 50.0 ms of 100 ms."


def test_a_sleep_gets_its_true_time_however_few_its_samples(made):
    nap = [
        ("nap", "w.py"),
        ("time_sleep", "libpython3.11.so.1.0"),
        ("clock_nanosleep", "libc.so.6"),
    ]
    profile = {"stacks": [(nap, 10), ([("spin", "w.py")], 90)], "asleep_share": 0.6}
    found = explained("", [side_of(made, "py-spy", [profile] * 3, [10] * 3)], {})
    assert {f.name: c.a for f, c in found.own_costs.items()} == pytest.approx({"nap": 6, "spin": 4})


def test_waiting_and_the_unsampled_kernel_are_rows(made):
    use = {"windows_ns": [(0, 1)], "cpu_ms": 6, "kernel_ms": 2}
    profile = {"stacks": [([("f", "p")], 9)], "cpu_use": use, "wall_ms": 11}
    side = side_of(made, "perf", [profile | {"has_kernel_samples": False}] * 3, [11] * 3)
    costs = {frame.name: change.a for frame, change in explained("", [side], {}).own_costs.items()}
    assert costs == {"(waiting, not on a CPU)": 5, "f": 4, "(in the operating system)": 2}


@pytest.mark.parametrize(
    ("raw", "names"),
    [
        ("_start:p __libc_start_main@@GLIBC_2.34:libc.so.6 main:p f.isra.0:p f.cold:p", "main f"),
        ("main:p [unknown]:/lib/libz.so.1 0x7f01:libz.so.1", "main (unnamed code in libz.so.1)"),
        ("f:a.py f.<locals>.<genexpr>:a.py sre_match:libpython3.12.so malloc:libc.so.6", "f"),
        ("f:a.py sort:_umath.so memcpy:libc.so.6", "f sort memcpy"),
        ("crate::f::h0123456789abcdef:p", "crate::f"),
    ],
)
def test_a_function_has_one_name_in_every_build(raw, names):
    frames = [tuple(frame.rsplit(":", 1)) for frame in raw.split()]
    assert " ".join(frame.name for frame in stack_of(frames)) == names


def launch(name, start_us, end_us, stream=1):
    facts = {"grid": [64, 1, 1], "block": [256, 1, 1], "registers": 40, "shared_bytes": 1024}
    times = {"start_ns": start_us * 1000, "end_ns": end_us * 1000}
    return {"kind": "kernel", "name": name, "stream": stream, **times, **facts}


def traced(made, timeline, wall_ms, **more):
    return side_of(made, "cupti", [{"timelines": [timeline] * 2}] * 3, [wall_ms] * 3, **more)


def test_kernels_have_times_counts_shapes_and_gaps(made):
    timeline = [launch("a", 0, 10), launch("b", 5, 20, stream=2), launch("a", 50, 60)]
    found = explained("", [traced(made, timeline, 0.1)], {})
    a, b = profile_exports.as_dicts([found])
    assert (a["name"], a["kind"], a["calls_a"], b["calls_a"]) == ("a", "kernel", 2, 1)
    assert (a["a"], b["a"], a["idle_before_a"]) == pytest.approx((0.02, 0.015, 0.03))
    assert (a["grid_a"], a["registers_a"], a["shared_bytes_a"]) == ([64, 1, 1], 40, 1024)
    assert (a["idle_a"], a["bound_a"]) == (pytest.approx(0.07), "launches")  # overlap counts once
    events = json.loads(profile_exports.as_trace([found]))["traceEvents"][1:]
    spans = [(event["name"], event["tid"], event["ts"], event["dur"]) for event in events]
    assert spans == [("a", 1, 0, 10), ("b", 2, 5, 15), ("a", 1, 50, 10)]


@pytest.mark.parametrize(
    ("work", "bound"),
    [
        ({"flops": 80e6, "bytes": 1e6}, "arithmetic"),
        ({"flops": 1e6, "bytes": 9e6}, "bandwidth"),
        ({"flops": 1e6, "bytes": 1e6}, None),
    ],
)
def test_the_ceilings_say_what_bounds_a_case(made, work, bound):
    for target, bytes_ in ("t", 10e6), ("u", 20e6):
        made.add(target, "p", [1], about={"flops": 100e6, "details": {"ceiling": "fp32"}}, n=1)
        ceiling = {"bytes": bytes_, "details": {"ceiling": "global-bandwidth"}}
        made.add(target, "p", [1], about=ceiling, n=2)
    ceilings = ceilings_of(points_of(made.evidence.today))
    about = work | {"types": ["float32"], "cache": "exceeds"}
    a = traced(made, [launch("k", 0, 990)], 1, about=about)
    b = traced(made, [launch("k", 0, 490)], 0.5, about=about, target="u")
    found = explained("", [a, b], ceilings)
    assert profile_exports.as_dicts([found])[0]["bound_a"] == bound
    assert found.ceilings_followed() == (["global-bandwidth"], ["fp32"])


def test_the_trace_nests_each_function_within_its_caller(made):
    found = explained("", [sampled(made, BEFORE, samples=10**7)], {})
    events = json.loads(profile_exports.as_trace([found]))["traceEvents"][1:]
    spans = {event["name"]: (event["ts"], event["ts"] + event["dur"]) for event in events}
    assert spans["main"] == pytest.approx((0, 100_000), abs=len(BEFORE) / 16)
    assert all((us * 1000).is_integer() for span in spans.values() for us in span)
    assert spans["parse"][0] <= spans["lex"][0] < spans["lex"][1] <= spans["parse"][1]
    assert spans["checksum"][1] == spans["parse"][0] and spans["parse"][1] == spans["write"][0]
