import json
import xml.etree.ElementTree as ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import HOST, by

from provenbench.analysis.points import points_of
from provenbench.formats.reading import read_file
from provenbench.model.errors import Problem
from provenbench.records.evidence import Entry
from provenbench.study.config import Import

TOOLS = ("pts", "gbench", "nvbench", "hyperfine", "pytest-benchmark", "benchdnn")


def points(path, **options):
    records, _ = read_file(path.parent, Import(file=path.name, **options))
    return points_of(Entry(record, record.target, "historical") for record in records)


def rows(tmp_path, text, name="t.csv", **options):
    (tmp_path / name).write_bytes(text.encode())
    return [
        {**point.row._asdict(), **point.row.axes} for point in points(tmp_path / name, **options)
    ]


@pytest.mark.parametrize("tool", TOOLS)
def test_real_files_agree_with_what_is_expected(samples, tool):
    every = json.loads((samples / "expected.json").read_text())
    files = {name: facts for name, facts in every.items() if name.startswith(f"{tool}/")}
    assert files
    for name, expected in files.items():
        found = points(samples / name)
        unused = sum("no results" in note for note in read_file(samples, Import(file=name))[1])
        measured = [point for point in found if point.row.status == "unverified"]
        counts = (
            len({point.row.target for point in found}) + unused,
            len(measured),
            len(found) - len(measured),
        )
        assert counts == (expected["systems"], expected["measurements"], expected["empty"]), name
        assert all((p.row.median is None) == bool(p.row.reason) for p in found)
        for spot in expected["spot"]:
            (point,) = (
                p
                for p in measured
                if spot["test"] in (p.row.workload, p.row.case)
                and spot["system"] in (None, p.row.target)
                and p.row.case == (spot.get("description") or p.row.case)
                and p.row.reported == pytest.approx(spot["value"], rel=1e-12)
            )
            assert (point.row.unit, point.row.better) == (spot["unit"], spot["better"])
            kept = [v for p in point.record.processes for v in p.samples[point.row.metric]]
            assert kept == spot.get("samples", kept)


@pytest.mark.system
def test_import_twice_and_a_bad_file_change_nothing(study, samples):
    good = samples / "pts/v10.8.4-errors-sparse.xml"
    study.write("cut.json", '{"results": [')
    assert "truncated" in study.command("import", good, "cut.json", status=2).stderr
    assert not (study.root / "results").exists()
    study.command("import", good)
    before = study.json("results", "--all")
    assert "0 new" in study.command("import", good).stderr
    assert study.json("results", "--all") == before and study.json("results") == []
    assert {(row["evidence"], row["device"][:5]) for row in before} == {("historical", "ARMv8")}
    compared = study.json("compare", "debian workstation 2", "debian workstation 3")
    assert (
        by(compared, "workload", "case")["pts/rodinia-1.3.2", "Test: OpenMP LavaMD"]["verdict"]
        == "same"
    )


def result(form, *values):
    entries = "".join(
        f"<Entry><Identifier>s</Identifier><Value>{v}</Value></Entry>" for v in values
    )
    names = f"<Title>{form} {values[0]}</Title><Scale>Seconds</Scale>"
    return f"<Result>{names}<DisplayFormat>{form}</DisplayFormat><Data>{entries}</Data></Result>"


def test_what_is_no_timing_is_not_taken_for_one(tmp_path):
    results = [result("PASS_FAIL", "1"), result("LINE_GRAPH", "1,234"), result("BAR_GRAPH", "0")]
    results.append(result("BAR_GRAPH", "2", "3"))
    found = rows(tmp_path, f"<PhoronixTestSuite>{''.join(results)}</PhoronixTestSuite>", "c.xml")
    assert [(row["status"], row["reported"]) for row in found] == [
        ("crashed", None),
        ("unverified", 2),
    ]


@pytest.mark.parametrize(
    ("text", "statuses"),
    [
        ('{"results": [{"command": "x", "mean": 1, "exit_codes": [0, 1]}]}', ["crashed"]),
        ('{"benchmarks": [{"name": "x", "real_time": 0, "error_occurred": true}]}', ["crashed"]),
        ('{"benchmarks": [{"name": "x_mean", "real_time": 2}, {"name": "x_cv"}]}', ["unverified"]),
        (
            "Output template: perf,%engine%,%prb%,%-time%\nperf,cpu,--ip a,0\n"
            "1:FAILED (errors:3) __REPRO: --ip b,c\nperf,cpu,--ip b,c,1.5\n",
            ["skipped", "wrong"],
        ),
        ("name,time_ms\na,\nb,FAILED\nc,0\n", ["crashed"] * 3),
    ],
)
def test_failures_stay_failures(tmp_path, text, statuses):
    assert [row["status"] for row in rows(tmp_path, text, "results.txt")] == statuses


CLEAN = "size,date,time_ms\n10,2026-06-30,1.5\n20,2026-06-30,1234.5\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffSize;Date;Time (ms)\r\n10;30.06.2026;1,5\r\n20;30.06.2026;1.234,5\r\n;;\r\n",
        'Results,,\n,,\nSIZE,DATE,TIME_MS,\n10,6/30/2026,1.5,\n\n20,"June 30, 2026","1,234.50",\n',
        "Time [ms]\tsize\tdate\n1.5\t10\t30 Jun 2026\n1 234.5\t20\t2026/06/30",
        "size;date;time_ms\n10;2026-06-30;1,5 ms\n20;2026-06-30;1.234,5ms\n",
        f"sep=,\n{CLEAN}Total,,1236\n",
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    assert [
        (r["size"], r["date"], r["median"], r["unit"], r["better"]) for r in rows(tmp_path, text)
    ] == [
        (10, "2026-06-30", 1.5, "ms", "lower"),
        (20, "2026-06-30", 1234.5, "ms", "lower"),
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('size,time_ms\n1,"1,234"\n', "line 2: `time_ms`: `1,234` may have a decimal comma"),
        ("size,time_ms\n1,1,5\n", "line 2 does not fit"),
        ("size,date,time_ms\n1,01/02/2026,1\n", "two ways"),
        ("size,time\n1,1\n", "--unit"),
        ("size,speed\n1,1\n", "--value"),
        ("size,time_s\n1,5 ms\n", "not a finite number"),
        ("size,time_ms\n1,inf\n", "not a finite number"),
        ("size,time_ms\n1,1\n1,2\n", "a second row"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><PhoronixTestSuite/>', "entities"),
        ('{"a":' * 99_999, "nested past"),
        # Each is damaged too, so the limit must be seen before the content.
        ("size,time_ms\n" + "1,x\n" * 201_000, "past the limit of 200,000"),
        ('{"results": [' + "0," * 201_000 + "0]}", "past the limit of 200,000"),
        ("<PhoronixTestSuite>" + "<Entry>" * 201_000, "past the limit of 200,000"),
        ("x" * (2**26 + 1), "larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_doubt_is_named(tmp_path, text, said):
    with pytest.raises(Problem, match="nothing was imported") as raised:
        rows(tmp_path, text, "t.txt")
    assert said in str(raised.value)


@pytest.mark.parametrize("tool", TOOLS)
@given(
    st.floats(0, 1), st.integers(0, 9), st.sampled_from(["", "0", "null", "[]", ",", '"', "1e999"])
)
def test_damaged_file_gives_rows_or_a_message(samples, tmp_path_factory, tool, where, cut, typed):
    path = min((samples / tool).iterdir(), key=lambda path: path.stat().st_size)
    text = path.read_text()
    at = int(where * len(text))
    try:
        found = rows(
            tmp_path_factory.mktemp("damaged"), text[:at] + typed + text[at + cut :], path.name
        )
    except Problem as problem:
        assert str(problem).startswith(path.name)
    else:
        assert all((row["median"] is None) == (row["status"] != "unverified") for row in found)


@pytest.mark.system
def test_exports_read_back_the_same(study, tmp_path):
    study.says("took 9 ms", {"bad": HOST}).measure()
    study.says("right, took 2.5 ms", {"<good> & ok": HOST}).measure()
    for form in ("csv", "pts", "gbench"):
        text = study.command("results", "--all", "--format", form).stdout
        found = rows(tmp_path, text, f"out.{form}")
        assert [(row["reported"], row["unit"], row["better"]) for row in found] == [
            (2.5, "ms", "lower"),
            (None, found[1]["unit"], "lower"),
        ]
    root = ElementTree.parse(tmp_path / "out.pts").getroot()
    assert [node.text for node in root.findall("System/Identifier")] == [
        "<good> & ok",
        "bad (historical)",
    ]
    # The order that the Phoronix Test Suite's result-file.xsd requires.
    assert [node.tag for node in root.find("Result")] == [
        *("Identifier", "Title", "AppVersion", "Arguments", "Description", "Scale"),
        *("Proportion", "DisplayFormat", "Data"),
    ]
    assert root.findtext("Result/Data/Entry/RawString") == "2.5:2.5:2.5"
