"""From a checkout to results, with the real Google Benchmark, pytest-benchmark and criterion."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from studies import assert_no_figure, by, lacking

pytestmark = pytest.mark.system

GBENCH = """
    #include <benchmark/benchmark.h>
    #include <unistd.h>

    template <class A, int N> void sleep(benchmark::State& state) {
      for (auto _ : state) usleep(state.range(0));
      state.counters["rate"] = 1.0 / 0;
    }
    BENCHMARK_TEMPLATE(sleep, char*, 2)->Arg(1000)->Arg(3000)->Unit(benchmark::kMillisecond);

    void cold(benchmark::State& state) {
      static bool is_warm = false;
      for (auto _ : state) {
        state.SetIterationTime(is_warm ? 0.002 : 1);
        is_warm = true;
      }
    }
    BENCHMARK(cold)->UseManualTime();
    BENCHMARK(cold)->Name("means")->UseManualTime()->Repetitions(2)->ReportAggregatesOnly();

    void error(benchmark::State& state) { state.SkipWithError("no such input"); }
    BENCHMARK(error);
    BENCHMARK_MAIN();
"""
CMAKE = """
    cmake_minimum_required(VERSION 3.13)
    project(library CXX)
    option(LIBRARY_BUILD_BENCHMARKS "Build the benchmarks" OFF)
    if(LIBRARY_BUILD_BENCHMARKS)
      add_subdirectory(bench)
    endif()
"""
PYTEST = """
    import time, pytest, library

    @pytest.mark.parametrize("ms", [1, 3], ids=["a b", "{commit}"])
    def test_sleep(benchmark, ms):
        assert benchmark(library.sleep, ms) == ms

    def test_wrong(benchmark):
        assert benchmark(library.sleep, 1) == 2

    def test_raises(benchmark):
        benchmark(library.sleep, "long")

    def test_skips(benchmark):
        pytest.skip("no card")

    def test_no_benchmark():
        assert False
"""
CARGO = """
    [package]
    name = "library"
    version = "0.1.0"
    edition = "2021"

    [dev-dependencies]
    criterion = { version = "=0.5.1", default-features = false, features = ["cargo_bench_support"] }

    [[bench]]
    name = "sleeping"
    harness = false

    [profile.bench]
    opt-level = 0
"""
CRITERION = """
    use criterion::{criterion_group, criterion_main, Criterion};
    use std::time::Duration;

    fn slept(time: Duration) -> Duration {
        std::thread::sleep(time);
        time
    }

    fn all(c: &mut Criterion) {
        for (name, ms) in [("sleep (a+b)/1", 1), ("sleep (a+b)/10", 3)] {
            c.bench_function(name, |b| b.iter_custom(|n| slept(Duration::from_millis(n * ms))));
        }
        c.bench_function("panics", |b| b.iter(|| panic!("no such input")));
    }
    criterion_group!(benches, all);
    criterion_main!(benches);
"""


def results_after_init(repository):
    repository.commit()
    repository.command("init")
    assert repository.git("status", "--porcelain", "-uall", "--ignored") == "?? config/config.yaml"
    text = (repository.root / "config/config.yaml").read_text()
    assert len(text.splitlines()) == 6
    repository.configure(yaml.safe_load(text)["workloads"])
    return by(repository.measure(), "benchmark")


def test_google_benchmark(repository):
    if not (shutil.which("cmake") and Path("/usr/include/benchmark/benchmark.h").exists()):
        lacking("CMake and Google Benchmark")
    repository.write("CMakeLists.txt", CMAKE)
    repository.write("bench/timing.cc", GBENCH)
    targets = "set(name timing)\nadd_executable(${name} ${name}.cc)\n"
    repository.write("bench/CMakeLists.txt", targets + "target_link_libraries(${name} benchmark)")
    rows = results_after_init(repository)
    assert_no_figure(rows.pop("error"), "crashed", "no such input")
    assert rows.pop("sleep<char*, 2>/1000")["median"] > 1e6
    assert rows.pop("sleep<char*, 2>/3000")["median"] > 3e6
    warm = dict.fromkeys(("cold/manual_time", "means/repeats:2/manual_time"), pytest.approx(2e6))
    assert {name: row["median"] for name, row in rows.items()} == warm


def test_pytest_benchmark(repository, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    sleep = "import time\ndef sleep(ms):\n    time.sleep(ms / 1000)\n    return ms\n"
    repository.write("src/library.py", sleep)
    repository.write("pytest.ini", "[pytest]\naddopts = --benchmark-skip -x -n2\n")
    repository.write("tests/test_speed.py", PYTEST)
    repository.write("tests/test_broken.py", "import no_such_module")
    rows = results_after_init(repository)
    assert_no_figure(rows.pop("tests/test_broken.py"), "crashed", "no_such_module")
    rows = {name.removeprefix("tests/test_speed.py::test_"): row for name, row in rows.items()}
    assert_no_figure(rows.pop("wrong"), "wrong", "assert 1 == 2")
    assert_no_figure(rows.pop("raises"), "crashed", "TypeError")
    assert_no_figure(rows.pop("skips"), "skipped", "no card")
    assert (rows["sleep[a b]"]["unit"], len(rows)) == ("us", 2)
    assert rows["sleep[a b]"]["median"] > 1000 and rows["sleep[{commit}]"]["median"] > 3000
    collected = repository.command(
        "--collect-only", "--maxfail=0", "-n0", module="pytest", status=2
    )
    assert "test_broken.py" in collected.stdout and "builds" not in collected.stdout


def test_criterion(repository):
    if not shutil.which("cargo"):
        lacking("cargo")
    repository.write("Cargo.toml", CARGO)
    repository.write("src/lib.rs", "")
    repository.write("benches/sleeping.rs", CRITERION)
    rows = results_after_init(repository)
    assert_no_figure(rows.pop("panics"), "crashed", "status 101")
    times = {"sleep (a+b)/1": 1e6, "sleep (a+b)/10": 3e6}
    assert {name: row["median"] for name, row in rows.items()} == times
