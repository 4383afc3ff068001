"""Every row and column of a CSV is read rightly, or named as left out."""

import datetime
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provenbench.formats.reading import read_file
from provenbench.formats.result import iso_date
from provenbench.model.errors import Problem
from provenbench.study.config import Import


def read(folder, text, name="t.csv", **options):
    (folder / name).write_text(text)
    return read_file(folder, Import(file=name, **options))


def figures(records):
    return [(value, r.metrics[name].unit) for r in records for name, value in r.reported.items()]


@pytest.mark.parametrize(
    ("word", "status"),
    [
        ("out of memory", "crashed"),
        ("Killed (signal 9)", "crashed"),
        ("TIMED_OUT", "timeout"),
        ("FAILED (mismatch)", "wrong"),
        ("incorrect", "wrong"),
        ("not supported", "skipped"),
    ],
)
@pytest.mark.parametrize("heading", ["status", "result", "Run status", "outcome"])
def test_a_failure_keeps_its_word_and_has_no_figure(tmp_path, heading, word, status):
    (good, bad), _ = read(tmp_path, f"n,time_ms,{heading}\n1,2,PASS\n2,0.1,{word}\n")
    assert (good.status, bad.status, bad.reason) == ("unverified", status, f"the file says {word}")
    assert figures([good, bad]) == [(2, "ms")]


@pytest.mark.parametrize(
    ("heading", "good", "bad", "status"),
    [
        ("exit code", "0", "139", "crashed"),
        ("correct", "1", "0", "wrong"),
        ("passed", "True", "False", "wrong"),
        ("timed out", "no", "yes", "timeout"),
        ("error", "", "no such kernel", "crashed"),
        ("error", "1e-7", "0.5", "unverified"),
        ("state", "warm", "cold", "unverified"),
    ],
)
def test_other_columns_of_outcomes(tmp_path, heading, good, bad, status):
    (first, second), remarks = read(tmp_path, f"n,time_ms,{heading}\n1,2,{good}\n2,3,{bad}\n")
    assert (first.status, second.status, remarks) == ("unverified", status, [])
    assert (heading in second.axes) == (status == "unverified")


@pytest.mark.parametrize(
    ("text", "options", "found", "left_out"),
    [
        ("n,time_ms,value,unit\n1,3,70,GB/s\n", {}, [(70, "GB/s"), (3, "ms")], []),
        ("n,time_ms,result\n1,3,42\n", {"unit": "ms"}, [(3, "ms")], ["`result`"]),
        ("n,median_s,mean_s,max_s\n1,3,4,5\n", {}, [(3, "s")], ["`mean_s`, `max_s`"]),
        ("n,a_ms,b_ms\n1,3,4\n", {"value": ["a_ms"]}, [(3, "ms")], ["`b_ms`"]),
        ("n,time_ms,cache\n1,3,cold\n", {}, [(3, "ms")], ["`cache`"]),
        (",n,time_ms\nsort,1,3\n", {}, [(3, "ms")], ["with no heading"]),
        ("n,time_ms,status\n1,3,odd\n", {"ignore": ["status"]}, [(3, "ms")], []),
        ("name,time_ms\na,3\n# of keys,5\n", {}, [(3, "ms")], ["line 3: `# of keys,5`"]),
        ('name,time_ms\n"# of keys",5\n', {}, [(5, "ms")], []),
        ("# made by hand\n# n,time_ms\n1,3\n", {}, [(3, "ms")], []),
        ("# a, b, c, time (s)\nn,time_ms\n1,3\n", {}, [(3, "ms")], []),
        ("n,time_s\n1,2\nn,m,time_ms\n1,2,3\n", {}, [(3, "ms")], ["line 2: `1,2`"]),
        ("n;time_ms\n1;2.500\n", {"decimal": "comma"}, [(2500, "ms")], []),
        ("n;time_ms\n1;2.500\n2;0.5\n", {}, [(2.5, "ms"), (0.5, "ms")], []),
        ("n;time_ms\n1;2.500\n2;1 000,5\n", {}, [(2500, "ms"), (1000.5, "ms")], []),
        ("n,up_Mb/s,down_MiB_per_s\n1,8,9\n", {}, [(8, "Mb/s"), (9, "MiB/s")], []),
        ("n,up_Mbps,down_MBps\n1,8,9\n", {}, [(8, "Mbps"), (9, "MBps")], []),
        ("n\ttime_ms\n1\t1.250\n2\t980.000\n", {}, [(1.25, "ms"), (980, "ms")], []),
        ("n,a_gb_per_s,B_TOKENS_PER_S\n1,8,9\n", {}, [(8, "GB/s"), (9, "tokens/s")], []),
    ],
)
def test_figures_and_what_is_left_out(tmp_path, text, options, found, left_out):
    records, remarks = read(tmp_path, text, **options)
    assert figures(records) == found
    assert all(words in remark for words, remark in zip(left_out, remarks, strict=True))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("n,time_ms,status\n1,2,exploded\n", "line 2: the status `exploded` is not known"),
        ("n;time_ms\n1;980\n2;12.500\n", "line 3: `time_ms`: `12.500` may have a decimal point"),
        ("n\ttime_ms\n1\t1.250\n2\t980\n", "--decimal"),
        ("share\ttime_ms\n0,5\t1.250\n", "--decimal"),
        ("date,time_ms\n2026-03-04 10:00 IST,1\n", "the time zone `IST`"),
        ("time_ms" + ",a" * 1000 + "\n", "limit of 1,000 columns"),
        ("Number of platforms   1\n  Platform Name   Portable\n", "clinfo's list of devices"),
        ("n,time_ms\n,ms\n1,2\n", "line 2: `time_ms`: `ms` is not a finite number"),
        ("\n", "it is empty"),
        ("0.52 [dev_pixelpipe] took 0.1 secs\n", "a darktable log"),
        ("Dear colleague,\nhere they are.\nRegards\n", "none of the formats"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_its_cause(tmp_path, text, said):
    with pytest.raises(Problem, match=re.escape(said)):
        read(tmp_path, text, "t.txt")


_HEADINGS = ["time_ms", "median_s", "mean_s", "max_s", "value", "result", "size", "rate_GB/s", "id"]


@given(st.lists(st.sampled_from(_HEADINGS), unique=True), st.sampled_from(",;\t|"))
def test_no_cell_is_lost_in_silence(tmp_path_factory, headings, separator):
    cells = {heading: 101 + index for index, heading in enumerate([*headings, "time_us"])}
    text = "\n".join(separator.join(map(str, line)) for line in (cells, cells.values()))
    records, remarks = read(tmp_path_factory.mktemp("table"), text, unit="ms")
    kept = {v for r in records for v in (*r.reported.values(), *r.axes.values())}
    named = set(re.findall(r"`(.*?)`", " ".join(remarks)))
    assert named == {heading for heading, value in cells.items() if value not in kept}


@given(
    st.integers(-48, 56).map(lambda quarters: datetime.timedelta(minutes=15 * quarters)),
    st.sampled_from(
        ["%H:%M%z", "%H:%M UTC%z", "%H:%M:%S GMT%z (XYZ)", "%I:%M %p GMT%z", "%Hh%M UTC%z"]
    ),
)
def test_an_offset_counts_eastwards(offset, form):
    moment = datetime.datetime(2026, 3, 4, 22, 30, tzinfo=datetime.UTC)
    text = moment.astimezone(datetime.timezone(offset)).strftime(f"%Y-%m-%d {form}")
    assert iso_date(text) == "2026-03-04T22:30:00Z"


@pytest.mark.parametrize(
    "text",
    ["Wed Mar  4 23:30:00 CET 2026", "2026-03-04 14:30 PST", "2026-03-04 19:30 UTC-3"],
)
def test_named_time_zones(text):
    assert iso_date(text) == "2026-03-04T22:30:00Z"


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("n;time_ms\n64;0,5\n4.096;2\n1.048.576;3", [64, 4096, 1048576]),
        ('n,time_ms\n64,1\n"4,096",2\n"65,536",3', [64, 4096, 65536]),
        ("n\ttime_ms\n4,096\t0.5\n65,536\t3", [4096, 65536]),
        ("n;time_ms\n64;1\n4 096;2\n65 536;3", [64, 4096, 65536]),
        ("n;time_ms\n65'536;1\nauto;2", [65536, "auto"]),
        ("n;time_ms\n0,25;0,5\n1;2\n1.200,5;3", [0.25, 1, 1200.5]),
        ("n,time_ms\n2.5E-01,1\n1000,2\n1e+06,3\n1234e56,4", [0.25, 1000, 10**6, "1234e56"]),
        ("n,time_ms\n1.125,1\n2,2", [1.125, 2]),
        ('n,time_ms\n"64,64",1\n"128,256",2', ["64,64", "128,256"]),
        ("n;time_ms\n3.10;0,5\n3.100;2", ["3.10", "3.100"]),
    ],
)
def test_an_axis_holds_numbers_as_the_file_spells_them(tmp_path, text, sizes):
    records, remarks = read(tmp_path, text)
    assert ([record.axes["n"] for record in records], remarks) == (sizes, [])


def test_a_row_of_dashes_is_no_failure(tmp_path):
    records, remarks = read(tmp_path, "n,time_ms\n-,-\n1,2")
    assert (len(records), remarks) == (1, ["left out: line 2, which has no name and no value"])


def test_an_axis_in_doubt_is_named(tmp_path):
    (record,), (remark,) = read(tmp_path, 'shape,time_ms\n"128,256",1.5')
    assert record.axes == {"shape": "128,256"} and "`shape` stays text" in remark
    assert "`0,5` may be a list" in read(tmp_path, "n;time_ms\n0,5;1\n1;2")[1][0]
    table = "n;time_ms\n64;1\n4.096;2"
    with pytest.raises(Problem, match=r"`n`: `4\.096` may have a decimal mark"):
        read(tmp_path, table)
    assert read(tmp_path, table, decimal="comma")[0][1].axes == {"n": 4096}


def test_a_heading_may_repeat_where_its_columns_are_left_out(tmp_path):
    table = "n,cpu_ms,sd,Noise,gpu_ms,sd,Noise\n1,2,0.1,5,3,,6"
    records, remarks = read(tmp_path, table, ignore=["noise"])
    assert (figures(records), remarks) == ([(2, "ms"), (3, "ms")], ["left out: the column `sd`"])
    with pytest.raises(Problem, match=r"headed `noise`.*--ignore noise"):
        read(tmp_path, table)
    with pytest.raises(Problem, match="headed `time_ms`"):
        read(tmp_path, "n,time_ms,time_ms\n1,2,3")


def test_fortran_exponents_are_read_and_a_range_is_refused(tmp_path):
    records, _ = read(tmp_path, "n,time_s\n1,0.25D+02\n2,0.25-102")
    assert figures(records) == [(25, "s"), (0.25e-102, "s")]
    for cell, why in (("0.25-102", "may be a range"), ("*****", "too wide for its format")):
        with pytest.raises(Problem, match=why):
            read(tmp_path, f"n,time_s\n1,{cell}")
