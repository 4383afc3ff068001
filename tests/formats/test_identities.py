"""Two results never become one, and an import is whole or absent."""

import errno
import json

import pytest
from click.testing import CliRunner

from provenbench.analysis.compare.comparison import compare, objections
from provenbench.analysis.compare.selections import selection_of
from provenbench.cli.results import import_
from provenbench.formats.reading import new_imports, read_file
from provenbench.records.evidence import Entry, Evidence
from provenbench.records.store import Store
from provenbench.study.config import Import


def read(folder, content, name="a.txt", **options):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_file(folder, Import(file=name, **options))


def hyperfine(*results):
    return {
        "results": [
            {"command": name, "mean": mean, "times": [mean, mean], "parameters": parameters}
            for name, mean, parameters in results
        ]
    }


def compared(folder, a, b, **options):
    records = [*read(folder, a, "a.txt", **options)[0], *read(folder, b, "b.txt", **options)[0]]
    evidence = Evidence([], [Entry(record, record.target, "historical") for record in records])
    return compare(selection_of("a", evidence), selection_of("b", evidence))


def test_parameters_are_part_of_the_case(tmp_path):
    a, b = (hyperfine(*(("make", work / j, {"j": j}) for j in (1, 2, 4))) for work in (4, 8))
    found = {item.case: item.outcome.ratio for item in compared(tmp_path, a, b)}
    assert found == pytest.approx({"j=1": 2, "j=2": 2, "j=4": 2})


def test_commands_stay_apart_under_one_workload(tmp_path):
    a, b = (hyperfine(("gzip", seconds, {}), ("xz", 9, {})) for seconds in (1, 3))
    found = {item.case: item.outcome.ratio for item in compared(tmp_path, a, b, workload="pack")}
    assert found == pytest.approx({"gzip": 3, "xz": 1})


def pts(value):
    entry = f"<Entry><Identifier>a</Identifier><Value>{value}</Value></Entry>"
    return f"<Result><Title>x</Title><Scale>ms</Scale><Data>{entry}</Data></Result>"


def gbench(*runs):
    return {"benchmarks": [{"name": "x", "real_time": 1 + i, **run} for i, run in enumerate(runs)]}


@pytest.mark.parametrize(
    "content",
    [
        hyperfine(("x", 1, {}), ("x", 2, {})),
        gbench({"family_index": 0}, {"family_index": 1}),
        gbench({"threads": 1}, {"threads": 2}),
        gbench({"repetitions": 1}, {"repetitions": 1}),
        gbench({"repetition_index": 0}, {"repetition_index": 0}),
        gbench({"aggregate_name": "mean"}, {"aggregate_name": "mean"}),
        {
            "machine_info": {},
            "benchmarks": [{"fullname": "x", "stats": {"mean": m}} for m in (1, 2)],
        },
        f"<PhoronixTestSuite>{pts(1)}{pts(2)}</PhoronixTestSuite>",
        "Output template: perf,%engine%,%prb%,%-time%\nperf,a,--ip x,1\nperf,a,--ip x,2\n",
    ],
)
def test_results_of_one_name_are_kept_named_and_not_paired(tmp_path, content):
    records, (remark,) = read(tmp_path, content)
    assert sorted(value for r in records for value in r.reported.values()) == [1, 2]
    assert "2 results on a have the same name" in remark
    evidence = Evidence([], [Entry(r, t, "historical") for r in records for t in "ab"])
    found = compare(selection_of("a", evidence), selection_of("b", evidence))
    assert objections(found) == ["4 could not be judged", "nothing could be compared"]


CSV_TEMPLATE = """\
Template entries: perf,%engine%,%impl%,%sdt%,%attr%,%desc%,%+ctime%,%-time%,%0time%
perf,engine,impl,sdt,attr,desc,max_ctime,min_time,avg_time
perf,cpu,brg,f32:f32:f32,,8x8:8x8,9,2,2.5
"""
FAILED = "1:FAILED (errors:3 total:64) (1 ms) __REPRO: --mode=CP --impl=brg --matmul --dt=bf16 "
FAILED += "8x8:8x8\n"
BF16 = "perf,cpu,brg,bf16:bf16:bf16,,8x8:8x8,9,1,1.5\n"


@pytest.mark.parametrize("rest", [FAILED + BF16, FAILED + BF16 + FAILED, BF16 + FAILED])
def test_benchdnn_keeps_data_types_apart_and_a_failure_has_no_time(tmp_path, rest):
    records, remarks = read(tmp_path, CSV_TEMPLATE + rest)
    assert not remarks
    assert [(r.case, r.status, r.reported) for r in records] == [
        ("sdt=f32:f32:f32,8x8:8x8", "unverified", {"time": 2}),
        ("sdt=bf16:bf16:bf16,8x8:8x8", "wrong", {}),
    ]


def test_benchdnn_failure_that_names_its_implementation(tmp_path):
    log = f"Output template: perf,%engine%,%prb%,%-time%\n{FAILED}"
    (record,), _ = read(tmp_path, f"{log}perf,cpu,--mode=CP --matmul --dt=bf16 8x8:8x8,1\n")
    assert (record.status, record.reported) == ("wrong", {})


def test_a_full_disk_leaves_nothing_of_an_import(study, monkeypatch):
    def add(store, record):
        if len(store.paths()) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(store, record)

    write = Store.add
    monkeypatch.setattr(Store, "add", add)
    monkeypatch.chdir(study.root)
    for name in "ab":
        study.write(f"{name}.csv", "n,time_ms\n1,1\n2,2\n")
    done = CliRunner().invoke(import_, ["a.csv", "b.csv"], obj=study.root)
    assert "No space left on device; nothing was imported" in str(done.exception)
    assert list((study.root / "results/records").iterdir()) == []


@pytest.mark.parametrize("options", ["", "--dt=bf16 "])
@pytest.mark.parametrize("in_summary_only", [False, True])
def test_benchdnn_failure_whose_time_lacks_the_options_of_the_run(
    tmp_path, options, in_summary_only
):
    run = "--mode=CP --max-ms-per-prb=10 --matmul --cold-cache=all --impl=brg"
    failed = f"1:FAILED (1 ms) __REPRO: {run} {options}8x8:8x8\n"
    timed = f"perf,cpu,{options}8x8:8x8,1\n"
    log = "Template entries: perf,%engine%,%prb%,%-time%\nperf,cpu,--dt=s8 8x8:8x8,3\n"
    records, _ = read(tmp_path, log + (timed + failed if in_summary_only else failed + timed))
    assert [(r.status, r.reported) for r in records] == [("unverified", {"time": 3}), ("wrong", {})]


def test_gbench_names_what_it_leaves_out_or_joins(tmp_path):
    content = gbench({"bytes_per_second": 5.0}, {}, {"name": "y", "aggregate_name": "median"})
    (record,), (joined, aggregate, counters) = read(tmp_path, content)
    assert record.reported == {"time": 1.5} and "2 runs have the name `x`" in joined
    assert aggregate == "left out: `y`: it has no repetition and no mean, only median"
    assert counters == "left out: the counters `bytes_per_second`"


def pts_with(n):
    test = pts(1).replace("<Scale>", f"<Arguments>-n {n}</Arguments><Scale>")
    return f"<PhoronixTestSuite>{test.replace('>a<', '><')}</PhoronixTestSuite>"


def pytest_with(n):
    benchmark = {"fullname": "x[small]", "params": {"n": n}, "stats": {"mean": 1}}
    return {"machine_info": {}, "benchmarks": [benchmark]}


@pytest.mark.parametrize("written", [pts_with, pytest_with])
def test_one_name_with_other_arguments_is_other_work(tmp_path, written):
    (same,), (other,) = (compared(tmp_path, written(1), written(n)) for n in (1, 2))
    assert same.outcome.ratio == 1
    assert other.outcome.ratio is None and "the benchmark's arguments" in other.reason


def test_an_import_in_the_config_names_what_it_leaves_out(study, capsys):
    study.write("config/config.yaml", "targets: {}\nworkloads: {}\nimports: [{file: a.csv}]\n")
    study.write("a.csv", "n,time_ms,max_ms\n1,2,3\n")
    loaded = study.load()
    assert Store(loaded.results).add_new(new_imports(loaded)) == 1
    assert capsys.readouterr().err == "a.csv: left out: the column `max_ms`\n"
    assert new_imports(loaded) == [] and capsys.readouterr().err == ""
