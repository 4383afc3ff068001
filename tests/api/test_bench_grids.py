"""`pb.bench` over axes. Sleeps make the differences, so no test depends on the machine's speed."""

import functools
import itertools
import pickle
import time

import numpy as np
import pytest

import provenbench as pb
from provenbench.report.text import progress

SIZES, TYPES = [10, 100, 1000], [np.float32, np.float64]


def vector(rng, n, dtype):
    return rng.standard_normal(n).astype(dtype)


def double(x):
    return 2 * x


def sleepy(x):
    time.sleep(0.002)
    return 2 * x


bench = functools.partial(pb.bench, inputs=vector, reference=double, seconds=0.005)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def table(saved):
    functions = {"slow": sleepy, "quick": double, "short": lambda x: sleepy(x) * (len(x) < 1000)}
    axes = {"n": np.array(SIZES), "dtype": TYPES}
    return bench(functions, axes=axes, bytes=lambda n: 8 * n, terms=lambda **_: 1, save=saved)


def test_each_function_has_a_row_at_each_point(table):
    rows = list(itertools.product(SIZES, TYPES, ["slow", "quick", "short"]))
    assert list(zip(table.n, table["dtype"], table.name, strict=True)) == rows
    wrong = table[table.status != "ok"]
    assert set(zip(wrong.name, wrong.n, wrong.status, strict=True)) == {("short", 1000, "wrong")}
    timed = table[table.status == "ok"]
    assert list(timed.throughput) == pytest.approx(list(8 * timed.n / timed["median"] / 1e6))


def test_ratios_are_within_a_point(table):
    assert set(table[table.name == "slow"].ratio) == {1}
    assert set(table[table.name == "quick"].verdict) == {"better"}
    assert table.answer.startswith("By wall time, `quick` is fastest at 6 of 6 points (")
    assert table.answer.endswith("16 of 18 results passed.")
    assert "`short` (n=1000, dtype=float64): wrong: `output` is off" in repr(table)


def test_plot_has_a_line_along_the_sizes_for_each_function(table):
    figure = pickle.loads(pickle.dumps(table)).plot(measure="median")
    (panel,) = [axes for axes in figure.axes if axes.lines][:1]
    drawn = {tuple(line.get_ydata()) for axes in figure.axes for line in axes.lines}
    quick = table[(table.name == "quick") & (table["dtype"] == np.float32)]
    assert tuple(quick["median"]) in drawn and panel.get_xlabel().startswith("n")
    assert any(table.device[0] in text.get_text() for text in figure.texts)
    assert figure._repr_png_().startswith(b"\x89PNG")
    speed_ups = table.plot(baseline="slow")
    assert "speed-up over" in speed_ups.axes[0].get_ylabel()
    with pytest.raises(ValueError, match="did you mean `dtype`"):
        table.plot(col="dtyp")


def test_saved_records_have_the_axes(table, saved):
    rows = pb.load_results(saved, all=True)
    assert len(rows) == len(table) and set(rows["dtype"]) == {"float32", "float64"}
    assert set(rows.n) == set(SIZES)


def test_point_whose_inputs_fail_costs_no_other_point():
    def inputs(rng, n):
        if n == 2:
            raise MemoryError
        return rng.random(9)

    table = bench(double, inputs=inputs, axes={"n": [1, 2, 3]})
    assert list(table.status) == ["ok", "skipped", "ok"] and "memory" in table.reason[1]


def test_only_a_long_grid_shows_its_progress(capsys, monkeypatch):
    axes = {"n": [10, 20], "dtype": TYPES[:1]}
    monkeypatch.setattr(progress, "_QUIET_S", 1e9)
    bench(double, axes=axes)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "_QUIET_S", 0)
    bench(double, axes=axes)
    assert capsys.readouterr().err.startswith("2 of 2: n=20, dtype=float32 (about ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": {"n": 5, "dtype": TYPES}}, "needs a list of values"),
        ({"axes": {"n": [], "dtype": TYPES}}, "one or more values"),
        ({"axes": {"n": [4, 4], "dtype": TYPES}}, "none of them twice"),
        ({"axes": {"n": range(10**12), "dtype": TYPES}}, "which is the limit"),
        ({"axes": {"median": [1]}}, "is a column of the result"),
        ({"axes": {"size": [1]}}, r"as in `lambda rng, size: \(x, y\)`"),
        ({"flops": lambda m: m}, "`flops` can take only axes"),
        ({"flops": {"backwards": 1}}, "`forward` and `backward`"),
        ({"tolerance": {"doubel": 0.1}}, "did you mean `double`"),
        ({"precision": "bf61"}, "did you mean `bf16`"),
        ({"tolerance": {"double": {"outptu": 0.1}}}, "did you mean `output`"),
    ],
)
def test_bad_argument_is_an_error(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bench(double, **{"axes": {"n": [9], "dtype": TYPES}} | options)


def test_backward_pass_of_numpy_is_refused_before_anything_is_timed():
    calls = []
    with pytest.raises(TypeError, match="PyTorch's tensors or JAX's arrays"):
        bench(calls.append, axes={"n": [9], "dtype": TYPES}, backward=True)
    assert calls == []
