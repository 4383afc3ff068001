import pytest
from hypothesis import given
from hypothesis import strategies as st

from provenbench.model.workload import Wrong
from provenbench.programs.metrics import read_metric
from provenbench.study.commands import MetricRule

WORD, DIGITS, UNIT = r"took (\S+) ms", r"([\d.]+) ms", r"took (\S+) (?P<unit>\S+)"


def read(pattern, output, **more):
    return read_metric(MetricRule(pattern=pattern, **({"unit": "ms"} | more)), pattern, output)


@pytest.mark.parametrize(
    ("pattern", "output", "more", "value"),
    [
        (WORD, "took 1.5 ms", {}, 1.5),
        (WORD, "took 1,5 ms", {}, 1.5),
        (WORD, "took 0,234 ms", {}, 0.234),
        (WORD, "took 1,234.5 ms", {}, 1234.5),
        (WORD, "took 1.234,5 ms", {}, 1234.5),
        (WORD, "took 1,234 ms", {"decimal": "comma"}, 1.234),
        (WORD, "took 1,234 ms", {"decimal": "point"}, 1234),
        (WORD, "took 1.234 ms", {"decimal": "comma"}, 1234),
        (WORD, "took 2e-3 ms", {}, 0.002),
        (WORD, "took 9 ms\ntook 2 ms", {"take": "last"}, 2),
        (WORD, "took 9 ms\ntook 2 ms", {"take": "first"}, 9),
        (UNIT, "took 944 us", {}, 0.944),
        (UNIT, "took 944 µs", {}, 0.944),
        (UNIT, "took 2 Seconds", {}, 2000),
        (UNIT, "took 2 TFLOPS", {"unit": "GFLOP/s"}, 2000),
        (UNIT, "took 2 GiB/s", {"unit": "MiB/s"}, 2048),
        (r"took (\S+)", "took 944us", {}, 0.944),
        (r"^\d+,([\d.]+),", "1000,2.5,7", {}, 2.5),
        (r"(?P<unit>\w+): (\S+)", "us: 500", {}, 0.5),
        (DIGITS, "n=1000 234 ms", {}, 234),
    ],
)
def test_right_value_is_read(pattern, output, more, value):
    assert read(pattern, output, **more) == pytest.approx(value, rel=1e-14)


@pytest.mark.parametrize(
    ("pattern", "output", "why"),
    [
        (WORD, "took 9 ms\ntook 2 ms", "more than once"),
        (WORD, "took 944 us", "does not match"),
        (r"took (\S+)", "took 944 us", "is in `us`"),
        (UNIT, "took 9 GB/s", "no unit that converts"),
        (WORD, "took 1,234 ms", "thousands comma"),
        *((WORD, f"took {text} ms", "finite") for text in ("inf", "nan", "1e999", "1_0", "0x10")),
        (WORD, "took 1.2.3 ms", "finite"),
        (WORD, "took -3 ms", "how long"),
        (WORD, "took 0.000 ms", "how long"),
        *((DIGITS, f"took {t} ms", "only part") for t in ("1,5", "1e-3", "-4", "1 234", "1:30.5")),
        (r"took (\d+)", "took 12.5 ms", "only part"),
        (r"took ([\d.]+)", "took 1,5 ms", "only part"),
        (r".*(\d+) ms", "took 125 ms", "only part"),
        (r".*?([\d.]+) ms", "took 1,5 ms", "only part"),
    ],
)
def test_doubtful_output_gives_no_figure_and_is_quoted(pattern, output, why):
    with pytest.raises(Wrong, match=why) as raised:
        read(pattern, output)
    assert output.splitlines()[0] in str(raised.value)


@given(
    st.floats(1e-6, 1e9),
    st.sampled_from(["{:.6f}", "{:,.6f}", "{:.7e}", "{:.7g}"]),
    st.booleans(),
    st.sampled_from([WORD, DIGITS, r"took (\d+)", r"took ([\d,]+)", r"(\d+) ms"]),
)
def test_any_spelling_is_read_rightly_or_not_at_all(value, form, comma, pattern):
    text = form.format(value)
    meant = float(text.replace(",", ""))
    try:
        found = read(pattern, f"took {text.translate({44: 46, 46: 44}) if comma else text} ms")
    except Wrong:
        return
    assert found == meant
