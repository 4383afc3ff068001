"""`pb.bench` on numpy. Sleeps make the differences, so no test depends on the machine's speed."""

import functools
import itertools
import pickle
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

import provenbench as pb
from provenbench.worker.gate.outputs import KeptArrays

COLUMNS = "name status reason median ci_low ci_high unit device_median throughput device driver"
COLUMNS += " date ratio ratio_low ratio_high verdict"


def vector(rng):
    return (rng.standard_normal(3000, dtype=np.float32),)


def double(x):
    return 2 * x


def sleepy(x):
    time.sleep(0.03)
    return 2 * x


bench = functools.partial(pb.bench, inputs=vector, reference=double, seconds=0.02)


def past_the_end(x):
    np.lib.stride_tricks.as_strided(x, (x.size + 1,))[-1] = 0
    return 2 * x


def cheats():
    kept, memo, calls = np.zeros(3000, np.float32), {}, iter(range(10**6))

    def first_calls_only(x):
        return np.multiply(x, 2, out=kept) if next(calls) < 4 else kept

    def by_content(x):
        if (key := x.tobytes()) not in memo:
            memo[key] = sleepy(x)
        return memo[key].copy()

    def unfinished(x):
        out = np.zeros_like(x)
        threading.Timer(0.05, np.multiply, (x, 2, out)).start()
        return out

    class Lazy:
        def __init__(self, x):
            self.__array__ = lambda *_: 2 * x

    return {
        "times the bound": lambda x: 2.001 * x,
        "is off by": lambda x: (2 * x).astype(np.float16),
        "`output` is": lambda x: np.empty_like(x),
        "never written": first_calls_only,
        "cached": by_content,
        "(call 1)": unfinished,
        "cannot wait for": Lazy,
        "`inputs[0]` was changed": lambda x: np.multiply(x, 2, out=x),
        "past the end of `inputs[0]`": past_the_end,
        "the shape (2999,)": lambda x: 2 * x[1:],
        "nothing was returned": lambda x: None,
        "2 were returned": lambda x: (2 * x, x),
    }


@pytest.fixture(scope="module")
def table():
    functions = {"raises": lambda x: 1 / 0, "slow": sleepy, "quick": double, **cheats()}
    return bench(functions, bytes=24_000)


def test_an_answer_whose_shape_depends_on_the_data_is_refused_and_not_wrong():
    def positive(x):
        return np.flatnonzero(x > 0)

    table = pb.bench(positive, lambda rng: (rng.standard_normal(3000),), positive, seconds=0.01)
    assert table["status"][0] == "crashed" and "the same shape each time" in table["reason"][0]


def test_ratio_is_against_the_first_that_passed(table):
    assert isinstance(table, pd.DataFrame) and set(COLUMNS.split()) <= set(table)
    raises, slow, quick = (row for _, row in table[:3].iterrows())
    assert raises.status == "crashed" and "ZeroDivisionError" in raises.reason
    assert (slow.status, slow.ratio, slow.verdict, slow.unit) == ("ok", 1, "same", "ms")
    assert 30 <= slow.ci_low <= slow["median"] <= slow.ci_high
    assert (quick.verdict, quick.clock) == ("better", "wall")
    assert quick.ratio_low <= quick.ratio <= quick.ratio_high
    assert quick.ci_low / slow.ci_high <= quick.ratio <= quick.ci_high / slow.ci_low
    assert quick.throughput == pytest.approx(24_000 / quick["median"] / 1e6)
    assert np.isnan(quick.device_median) and quick.device and quick.date.tzinfo


@pytest.mark.parametrize("reason", cheats())
def test_wrong_function_has_a_reason_and_no_time(table, reason):
    row = table.set_index("name").loc[reason]
    assert (row.status, reason in row.reason) == ("wrong", True), row.reason
    assert row[["median", "ci_low", "throughput", "ratio"]].isna().all()


def test_it_ends_with_the_answer(table):
    assert table.answer.startswith("`quick` is fastest: ") and "as `slow` by wall" in table.answer
    assert repr(table).endswith(table.answer) and "95% interval" in table.answer
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    assert type(table[["name", "median"]]) is pd.DataFrame


def test_names_stay_text_and_a_changed_frame_shows_as_it_is():
    table = bench({"<b>x</b>\x1b[2J": double})
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;x" in table._repr_html_()
    assert "\x1b" not in repr(table)
    table["mine"] = 7
    assert "mine" in repr(table) and "mine" in table._repr_html_()


def test_functions_take_turns():
    order = []
    bench({name: lambda x, name=name: order.append(name) or 2 * x for name in "ab"})
    assert sum(map(str.__ne__, order, order[1:])) >= 10


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (lambda x: (x.max(), x.argmax()), vector),
        (lambda x: float(x.max()), lambda rng: rng.random(50)),
        (lambda x: x[::-2], vector),
        (lambda x: np.broadcast_to(2 * x, (2, 3000)), vector),
        (lambda x: np.where(x > 0, x, np.nan), vector),
        (lambda x, n: {"y": x.T * n}, lambda rng: {"x": rng.random((9, 7))[::2], "n": 3}),
        (lambda i, x: 3 * x[i], lambda rng: (rng.integers(0, 9, 99), rng.random(9, np.float32))),
        (lambda x: np.fft.fft(x), vector),
        (lambda x: 2 * x, lambda rng: (np.arange(9.0),)),
    ],
)
def test_other_forms_of_inputs_and_outputs(function, inputs):
    row = bench(function, inputs=inputs, reference=function).iloc[0]
    assert (row.status, row["median"] > 0) == ("ok", True), row.reason


def test_array_that_the_user_keeps_is_put_back():
    answer = np.arange(3000.0)
    assert bench(lambda x: answer).status[0] == "wrong"
    assert np.array_equal(answer, np.arange(3000.0))


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[:], lambda a: a.reshape(1, -1)[0]])
def test_array_that_only_a_later_call_returns_is_put_back(view):
    kept, calls = np.arange(3000, dtype=np.float32), itertools.count()
    assert bench(lambda x: view(kept) if next(calls) == 3 else 2 * x).status[0] == "wrong"
    assert np.array_equal(kept, np.arange(3000))


def test_results_that_nobody_keeps_are_not_copied(monkeypatch):
    saved = []
    monkeypatch.setattr(KeptArrays, "restore", lambda self: saved.append(self._values))
    assert list(bench(lambda x: (2 * x)[:]).status) == ["ok"]
    assert [len(values) for values in saved] == [1]


def test_long_sum_is_told_of_terms():
    def draw(rng):
        return (rng.random((40, 200_000), np.float32),)

    options = {"inputs": draw, "reference": lambda x: x.sum(axis=1)}
    in_order = lambda x: x.cumsum(axis=1)[:, -1]  # noqa: E731
    assert "`terms`" in bench(in_order, **options).reason[0]
    assert bench(in_order, terms=200_000, **options).status[0] == "ok"


def test_error_that_no_long_sum_explains_is_not_told_of_terms():
    options = {"inputs": lambda rng: (rng.random(999).astype(np.float16),), "reference": np.abs}
    (reason,) = bench(lambda x: x * 1.02, **options).reason
    assert "is off by" in reason and "`terms`" not in reason


def test_no_ratio_mixes_the_clocks():
    table = bench([double, sleepy], clock="device")
    assert table["median"].notna().all() and table.ratio.isna().all()
    assert list(table.verdict) == ["incomparable"] * 2


def test_patched_timer_changes_nothing(monkeypatch):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "perf_counter_ns", lambda: next(ticks))
    assert bench(sleepy)["median"][0] >= 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": (np.ones(3),)}, "must be a function"),
        ({"inputs": lambda rng: ([np.ones(3)],)}, "an input of its own"),
        ({"tolerance": 1}, "relative"),
        ({"flops": float("nan")}, "`flops` must be finite"),
        ({"cache": "hot"}, "`warm` or `cold`"),
        ({"clock": "gpu"}, "`wall` or `device`"),
        ({"reference": lambda x: None}, "no numbers"),
    ],
)
def test_bad_argument_is_an_error(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bench(double, **options)


def test_import_stays_light():
    code = "import sys, provenbench; provenbench.bench; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
