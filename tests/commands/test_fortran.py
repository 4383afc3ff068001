"""Numbers as Fortran prints them are read rightly or refused. Ranges and dates are no numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provenbench.measure.commands.checking import require_printed
from provenbench.measure.commands.metrics import read_metric
from provenbench.measure.commands.references import compare_files
from provenbench.model.workload import Wrong
from provenbench.study.commands import MetricRule

WORD, DIGITS, WITH_E = r"norm (\S+)", r"norm\s+([\d.]+)", r"norm (\d\.\d+E[-+]\d+)"


def read(pattern, output, unit="residual", take=None):
    rule = MetricRule(pattern=pattern, unit=unit, better="lower", take=take)
    return read_metric(rule, pattern, output)


@pytest.mark.parametrize(
    ("pattern", "output", "more", "value"),
    [
        (WORD, "norm 1.5D+03", {}, 1500),
        (WORD, "norm 2.5d-3", {}, 0.0025),
        (WORD, "norm -1.Q+02", {}, -100),
        (WORD, "norm 0.25+102", {}, 0.25e102),
        (WORD, "norm .2500-102", {}, 0.25e-102),
        (WORD, "norm 0.31E-98\nnorm 0.25-102", {"take": "last"}, 0.25e-102),
        (r"took (.*)", "took 1.0D+03 s", {"unit": "s"}, 1000),
        (r"took (\S+) s", "took 2.0D+00 s", {"unit": "s"}, 2),
        (r"took (.*)", "took 1d3h", {"unit": "h"}, 27),
        (r"took ([\d.]+)-\d+ ms", "took 0.25-102 ms", {"unit": "ms"}, 0.25),
        (r"took [\d.]+-(\d+) ms", "took 0.25-102 ms", {"unit": "ms"}, 102),
        (r"^(\d+),", "7,5d41402abc,25-300", {}, 7),
        (DIGITS, "2026-01-102 norm 0.5", {}, 0.5),
        (DIGITS, "*** norm ***\nnorm 0.5\n******", {"take": "first"}, 0.5),
        (DIGITS, "norm *****\nnorm NaN\nnorm 0.5", {"take": "last"}, 0.5),
        (r"([\d.]+)", "*****\ninfo: 0.5 ***", {}, 0.5),
        (r"(?:a|(?P<unit>m?s)) [(]: (?P<value>\d+)", "s [(: 2\ns (: 3", {"unit": "ms"}, 3000),
    ],
)
def test_a_metric_is_read(pattern, output, more, value):
    assert read(pattern, output, **more) == pytest.approx(value, rel=1e-14, abs=0)


@pytest.mark.parametrize(
    ("pattern", "output", "take", "why"),
    [
        (WORD, "norm 0.25-102", None, "may be a range"),
        (WORD, "norm 2026-01-02", None, "not a finite number"),
        (DIGITS, "norm 0.25-102", None, "only part of `0.25-102`"),
        (DIGITS, "norm 1.5E 03", None, "only part"),
        (r"(\d+)$", "norm 0.25+102", None, "only part of `0.25\\+102`"),
        (r"([\d.]+)D", "norm 1.5D+03", None, "only part"),
        (WITH_E, "norm 0.31E-98\nnorm 0.25-102", "last", "only part of `0.25-102`, or none"),
        (WORD, "norm ******", None, "too wide for its format"),
        (DIGITS, "norm  99.5\nnorm******", "last", "too wide for its format"),
        (DIGITS, "norm *****\nnorm 0.5", "first", "too wide for its format"),
        (r"norm.*?([\d.]+)", "norm ***** after 12 steps", None, "too wide for its format"),
        (DIGITS, "norm 0.5\nnorm NaN", "last", "`NaN` is not a finite number"),
        (DIGITS, "norm 0.5\nnorm +Infinity", "last", "not a finite number"),
    ],
)
def test_a_doubtful_metric_is_refused(pattern, output, take, why):
    with pytest.raises(Wrong, match=why):
        read(pattern, output, take=take)


@given(
    st.integers(1000, 9999),
    st.integers(-300, 300),
    st.sampled_from("ED"),
    st.sampled_from([WORD, DIGITS, WITH_E, r"([-\d.E+]+)$", r"(\d+)$", r"norm (\d+\.\d{4})"]),
)
def test_any_exponent_is_read_rightly_or_not_at_all(digits, exponent, letter, pattern):
    output = f"norm 0.5000E+00\nnorm 0.{digits}{letter * (abs(exponent) < 100)}{exponent:+03}"
    try:
        assert read(pattern, output, take="last") == float(f"0.{digits}e{exponent}")
    except Wrong:
        assert pattern != WORD


@pytest.mark.parametrize(
    ("pattern", "right", "wrong"),
    [
        (r"norm 0\.25", "norm 0.25D+00", "norm 0.25D+03"),
        (r"norm 0\.25", "norm 0.25-0.75", "norm 0.2513-102"),
        ("norm 1", "norm 1.0D+00", "norm 1.0+102"),
        ("norm 1", "norm 1-102", "norm 1.D+02"),
        ("102 steps", "in 50-102 steps", "0.25-102 steps"),
        ("03 steps", "2026-01-03 steps", "1.5D+03 steps"),
    ],
)
def test_an_expected_output_is_no_mantissa_and_no_exponent(pattern, right, wrong):
    require_printed(pattern, right)
    with pytest.raises(Wrong, match="part of another number"):
        require_printed(pattern, wrong)


@pytest.mark.parametrize(
    ("reference", "written", "why"),
    [
        ("1.5D+03 2.0D-01", "1501 0.2", None),
        ("1.5D+03 2.0D-01", "1.5D+04 2.0D-01", "off by more"),
        ("0.2500-102,0.2500+102", "2.501e-103,0.2501+102", None),
        ("0.25-102 0.31E-98", "0.25-101 0.31E-98", "off by more"),
        ("0.25-100 7\n0.25-200 8", "0.25-100 7.01\n0.25-200 8", None),
        ("0.25-100 7\n0.25-200 8", "0.25-100 7\n0.25-300 8", "other words"),
        ("2026-01-02 7", "2026-01-03 7", "other words"),
        ("1.5 2.5", "1.5 ******", "shape"),
    ],
)
def test_a_table_is_compared_by_value(tmp_path, reference, written, why):
    (tmp_path / "reference.txt").write_text(reference)
    (tmp_path / "out.txt").write_text(written)
    files = "out.txt", tmp_path / "out.txt", tmp_path / "reference.txt"
    if why:
        with pytest.raises(Wrong, match=why):
            compare_files(*files, 0.01)
    else:
        assert 0 < compare_files(*files, 0.01) < 1
