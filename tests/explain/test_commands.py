"""`explain` on programs, with the real perf, Callgrind and py-spy."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from explain.programs import C_ENTRY, C, on_a_cpu
from playwright.sync_api import sync_playwright
from studies import HOST, by, lacking

pytestmark = pytest.mark.system
BRIEFLY = "--seconds", 0.5


@pytest.fixture
def program(study):
    for tool in ("perf", "valgrind", "cc"):
        shutil.which(tool) or lacking(tool)
    study.write("prog.c", C)
    return study.configure({"w": C_ENTRY})


def without(names, tmp_path, monkeypatch):
    """Give the command a PATH that lacks some programs."""
    (folder := tmp_path / "-".join(names)).mkdir()
    for name in {"cc", "as", "ld", "perf", "valgrind", "git"} - set(names):
        (folder / name).symlink_to(shutil.which(name, path=os.defpath))
    monkeypatch.setenv("PATH", str(folder))


def test_perf_finds_the_function_and_nothing_is_stored(program):
    rows = program.json("explain", "n=1", "n=8", *BRIEFLY, "--trace", "trace.json")
    first = on_a_cpu(rows)[0]
    assert (first["workload"], first["case"], first["name"]) == ("w", "", "checksum")
    assert first["b"] > 3 * first["a"] and first["change"] == first["b"] - first["a"]
    assert "perf" in first["method"] and "prepared" not in by(rows, "name")
    events = json.loads((program.root / "trace.json").read_text())["traceEvents"]
    assert {"main", "checksum", "parse"} <= {event["name"] for event in events}
    assert not program.records()


def test_callgrind_stands_in_for_perf_and_a_missing_profiler_is_named(
    program, tmp_path, monkeypatch
):
    without(["perf"], tmp_path, monkeypatch)
    done = program.command("explain", "n", "--format", "json")
    first = json.loads(done.stdout)[0]
    assert "apt install linux-perf" in done.stderr and first["unit"] == "instructions"
    assert (first["name"], first["calls_a"], first["calls_b"]) == ("checksum", 1, 8)
    assert first["b"] / first["a"] == pytest.approx(8, rel=1e-4) and first["is_cause"]
    assert "`checksum` executes 8.0× as many instructions, and accounts for 100%" in done.stderr
    without(["perf", "valgrind"], tmp_path, monkeypatch)
    said = program.command("explain", "n", status=2).stderr
    assert "apt install linux-perf" in said and "apt install valgrind" in said


def test_a_wrong_side_gets_no_profile(program):
    done = program.command("explain", "n=1", "n=13", "--format", "json", status=1)
    assert json.loads(done.stdout) == [] and "n=13 has no profile: wrong" in done.stderr


def test_a_container_is_profiled_with_the_hosts_tools(program, docker_engine):
    """The environment has no perf, no Valgrind and no py-spy."""
    program.write("slow.py", "def checksum():\n    sum(i for i in range(3_000_000))\nchecksum()")
    script = {"command": "python {study}/slow.py", "check": "none"}
    program.command("explain", "cpu", "--profiler", "callgrind", "--case", "n=1")
    built = next(program.root.glob("results/builds/*/tree/prog"))
    shutil.copy(built, program.root / "prog")
    native = {"command": "{study}/prog 8", "check": {"stdout": "right"}}
    target = {"environment": "pocl-7", "runtime": "docker"}
    program.configure({"native": native, "script": script}, {"pinned": target})

    def largest(workload, *words):
        rows = program.json("explain", "pinned", "--workload", workload, *BRIEFLY, *words)
        first = on_a_cpu(rows)[0]
        return first["name"], first["method"].rpartition(" ")[2]

    assert largest("native") == ("checksum", "perf")
    assert largest("native", "--profiler", "callgrind") == ("checksum", "Callgrind")
    assert largest("script") == ("checksum", "py-spy")


def test_a_suites_profile_is_of_one_iteration_of_its_benchmark(study):
    if not Path("/usr/include/benchmark/benchmark.h").exists():
        lacking("Google Benchmark")
    study.write(
        "bench.cc",
        """
        #include <benchmark/benchmark.h>
        #define LOOP(name) extern "C" __attribute__((noinline)) void name(long count) { \\
            for (long i = 0; i < count; i++) __asm__ volatile(""); }
        LOOP(checksum) LOOP(loading)
        static void sums(benchmark::State &state) { for (auto _ : state) checksum(100000); }
        BENCHMARK(sums);
        int main(int count, char **words) {
            loading(100000000);
            benchmark::Initialize(&count, words);
            benchmark::RunSpecifiedBenchmarks();
        }
        """,
    )
    study.write(
        "test_speed.py",
        """
        def checksum():
            sum(i for i in range(20_000))
        def test_sums(benchmark):
            sum(i for i in range(2_000_000))
            benchmark(checksum)
        """,
    )
    build = {"command": "c++ -O1 -o bench {study}/bench.cc -lbenchmark"}
    native = {"suite": "gbench", "build": build, "command": "{build}/bench"}
    python = {"suite": "pytest-benchmark", "command": [sys.executable, "-m", "pytest"]}
    rows = study.configure({"c": native, "py": python}).json("explain", "cpu", "--seconds", 1)
    for workload in ("c", "py"):
        first, *others = (row for row in on_a_cpu(rows) if row["workload"] == workload)
        assert first["name"] == "checksum" and first["case"].endswith("sums")
        assert first["a"] < 20 and not {"loading", "test_sums"} & {row["name"] for row in others}


def test_the_page_works_offline_and_a_name_stays_text(study):
    nasty = "</script><img src=x onerror=alert(1)>"
    script = f"""
        import sys
        def work():
            for _ in range(1_000_000 * int(sys.argv[1])):
                pass
        names = dict(co_name={nasty!r}, co_qualname={nasty!r})
        work.__code__ = work.__code__.replace(**names)
        work()
    """
    study.write("s.py", script)
    entry = {"command": [sys.executable, "{study}/s.py", "{n}"], "check": "none"}
    study.configure({"w": entry | {"axes": {"n": [1, 8]}}}, {"t": HOST})
    study.command("explain", "n", *BRIEFLY, "--report", "why.html")
    with sync_playwright() as driver:
        chromium = shutil.which("chromium") or lacking("Chromium")
        page, troubles = driver.chromium.launch(executable_path=chromium).new_page(offline=True), []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.goto((study.root / "why.html").as_uri())
        assert page.locator("td").first.inner_text() == nasty and not page.locator("img").count()
        box = page.locator(".box", has_text=nasty)
        box.click()
        assert box.bounding_box()["width"] == pytest.approx(
            page.locator(".boxes").bounding_box()["width"], abs=1
        )
        with page.expect_download() as download:
            page.click("#trace")
        events = json.loads(download.value.path().read_text())["traceEvents"]
        assert nasty in {event["name"] for event in events} and not troubles
