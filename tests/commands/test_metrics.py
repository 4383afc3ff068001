import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provenbench.measure.commands.checking import without_escapes
from provenbench.measure.commands.metrics import read_metric
from provenbench.model.workload import Wrong
from provenbench.study.commands import MetricRule

WORD, DIGITS, UNIT = r"took (\S+) ms", r"([\d.]+) ms", r"took (\S+) (?P<unit>\S+)"


def read(pattern, output, stderr="", **more):
    rule = MetricRule(pattern=pattern, **({"unit": "ms"} | more))
    return read_metric(rule, pattern, output, stderr)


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
        (r"took (.*)", "took 1 min 30 s", {"unit": "s"}, 90),
        (r"took (.*)", "took 1 hour, 2 minutes and 3 seconds", {"unit": "s"}, 3723),
        (r"real\s+(\S+)", "real\t2m5.1s\nuser\t0m1.0s", {}, 125_100),
        (r"real\s+\d+m(\S+)s", "real\t0m5.1s\nuser\t1m1.0s", {"unit": "s"}, 5.1),
        (r"\d+:(\S+)elapsed", "0:05.10elapsed", {"unit": "s"}, 5.1),
        (r"run \d:(\d+) ms", "run 1:25 ms", {}, 25),
        (WORD, "took 12 ms 15 ms", {}, 12),
        (WORD, "took 1.5 ms 300 us", {}, 1.5),
        (WORD, "took 12 ms, 3 us per call", {}, 12),
        (WORD, "took 12 ms\n3 us", {}, 12),
        (WORD, "12:30:45 took 12 ms", {}, 12),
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
        (r"done, took .*?([\d.]+) ms", "done, took 1,5 ms", "only part"),
        (r"took (\d+)", "took 2m", "is in `m`"),
        (r"took (\d+)", "took 2 days", "is in `days`"),
        (UNIT, "took 1 min 30", "only part of a duration"),
        (r"took (\d+m\d+m)", "took 1m30ms", "finite"),
        (r"took (\d+h\d+m)", "took 1h30ms", "only part"),
        (r"took (.*)", "took 1:30", "finite"),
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


@given(st.integers(1000, 10**12), st.sampled_from([",", ".", " ", *"_'\u2019\xa0\u2009\u202f"]))
def test_figure_with_thousands_separators_is_read_whole_or_not_at_all(value, mark):
    decimal = "comma" if mark == "." else "point"
    output = "took {} ms".format(f"{value:,}".replace(",", mark))
    if mark in ",.":
        assert read(WORD, output, decimal=decimal) == value
    patterns = [WORD, DIGITS, r"took (\d+)", r"([\d.,]+) ms", r"took (.*) ms", r"took(\s+\d+)"]
    for pattern in (*patterns, r"took .*?(\d+) ms", r"took (\d+).* ms", r"(\S+) ms"):
        with contextlib.suppress(Wrong):
            assert read(pattern, output, decimal=decimal) == value


SPELLINGS = {
    86_400: ["d", " days"],
    3600: ["h", " h", " hours", "hr"],
    60: ["m", " min", " minutes", "M"],
    1: ["s", " s", " sec", " seconds", "S"],
    1e-3: ["ms", " ms"],
}
PARTIAL = [
    r"took ([\d.]+)",
    r"took (\S+)",
    r"took (?P<value>[\d.]+) ?(?P<unit>[a-zA-Z]+)",
    r"took .*?([\d.]+) ?s",
    r"took .*?([\d.]+) ?(?P<unit>ms|s|min)\b",
    r"([\d.]+) ?[a-z]+$",
    r"(\d+[a-z]+ ?\d+[a-z]+)",
]


@given(
    st.dictionaries(st.sampled_from(list(SPELLINGS)), st.integers(0, 59), min_size=2),
    st.sampled_from(["", " ", ", ", " and ", ":"]),
    st.sampled_from(["{}", "{:02}", "{}.0"]),
    st.data(),
)
def test_duration_in_parts_is_read_whole_or_not_at_all(parts, between, form, data):
    text = between.join(
        form.format(parts[size]) + data.draw(st.sampled_from(SPELLINGS[size]))
        for size in sorted(parts, reverse=True)
    )
    meant = pytest.approx(sum(size * count for size, count in parts.items()))
    if any(parts.values()):
        assert read("took (.*)", f"took {text}", unit="s") == meant
    for pattern in PARTIAL:
        with contextlib.suppress(Wrong):
            assert read(pattern, f"7 runs took {text}\n", unit="s") == meant


@given(st.integers(0, 3), st.integers(0, 59), st.integers(0, 59))
def test_field_of_a_clock_is_never_taken_for_the_whole(hours, minutes, seconds):
    text = (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{seconds:02}.5"
    for pattern in (*PARTIAL, r"took .*:([\d.]+)", r"took (\d+)\S*", r":(\d+):"):
        with contextlib.suppress(Wrong):
            found = read(pattern, f"took {text} s", unit="s")
            assert found == 3600 * hours + 60 * minutes + seconds + 0.5


@given(
    st.lists(st.tuples(st.booleans(), st.integers(1, 3)), min_size=1, max_size=5),
    st.sampled_from(["first", "last"]),
)
def test_take_follows_the_order_of_printing_or_refuses(lines, take):
    streams = ["".join(f"took {ms} ms\n" for to, ms in lines if to == s) for s in (False, True)]
    try:
        assert read(WORD, *streams, take=take) == lines[0 if take == "first" else -1][1]
    except Wrong as wrong:
        assert all(streams)
        assert "standard error" in str(wrong)


ESCAPES = [
    *("\x1b[1m", "\x1b(B\x1b[m", "\x1b[m\x0f", "\x1b[38:5:2m", "\x1b[38;2;1;2;3m", "\x9b0m"),
    *("\x1b[K", "\x1b[?25l", "\x1b[2 q", "\x1b[>4;2m", "\x1b=", "\x1b7", "\x07"),
    *("\x1b]0;took 9 ms\x07", "\x1b]8;;file:///1\x1b\\", "\x1bP1$r0m\x1b\\"),
]


@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from(ESCAPES))))
def test_escape_sequences_change_no_figure(escapes):
    text = "took 12.5 ms"
    for at, escape in sorted(escapes, reverse=True):
        text = text[:at] + escape + text[at:]
    assert without_escapes(text) == "took 12.5 ms"


@pytest.mark.parametrize("move", ["\x1b[2K\x1b[1G", "\x1b[2D", "\b\b", "\x1b8"])
def test_counter_that_is_overwritten_does_not_join_the_figure(move):
    assert read(DIGITS, without_escapes(f"99{move}12.5 ms")) == 12.5


def test_metric_that_one_case_lacks_spoils_no_other(study):
    script = 'echo "old {ns} ns"; [ {ns} = 100 ] || echo "new 50 ns"'
    rules = {n: {"pattern": rf"{n} (\S+) ns", "unit": "ns"} for n in ("old", "new", "typo")}
    entry = {"command": ["sh", "-c", script], "metric": rules, "check": {"stdout": "old"}}
    rows = study.configure({"w": entry | {"axes": {"ns": [100, 900]}}}).measure()
    assert [(row["metric"], row["status"], row["median"]) for row in rows] == [
        *(("old", "ok", 100), ("new", "skipped", None), ("typo", "wrong", None)),
        *(("old", "ok", 900), ("new", "ok", 50), ("typo", "wrong", None)),
    ]
    added = study.json("compare", "ns=100", "ns=900", "--measure", "--check", status=1)
    assert [(row["metric"], row["verdict"], row["reason"]) for row in added] == [
        ("old", "worse", None),
        ("new", "incomparable", "added: only B has this case"),
    ]
    lost = study.command("compare", "ns=900", "ns=100", "--check", status=1)
    assert "1 passed in A, and failed or missing in B" in lost.stderr


def test_metric_that_only_some_processes_print_is_wrong(study, tmp_path):
    script = f"echo old 1 ns; [ -e {tmp_path}/seen ] || echo new 1 ns; touch {tmp_path}/seen"
    rules = {n: {"pattern": rf"{n} (\S+) ns", "unit": "ns"} for n in ("old", "new")}
    entry = {"command": ["sh", "-c", script], "metric": rules, "check": {"stdout": "old"}}
    rows = study.configure({"w": entry}).measure()
    reason = "only some of its processes printed the metric `new`"
    assert [(row["status"], row["reason"]) for row in rows] == [("wrong", reason)] * 2
