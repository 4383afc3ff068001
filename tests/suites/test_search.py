"""What `init` finds in a checkout."""

import pytest

from provenbench.model.errors import Problem
from provenbench.study.suite_search import config_text, suites_in

SOURCE = '#include "benchmark/benchmark.h"\nBENCHMARK(sort);\n'
CRATE = """
    [package]
    name = "core"
    [dev-dependencies]
    criterion = "0.5"
    [[bench]]
    name = "fast"
    harness = false
    required-features = ["simd"]
    [[bench]]
    name = "other"
    harness = false
"""


def entries(repository):
    repository.commit()
    repository.write("config/config.yaml", config_text(suites_in(repository.root)))
    workloads = repository.load().workloads.values()
    return [(w.entry.suite, w.entry.build.command, w.entry.command) for w in workloads]


def test_each_kind_of_suite_is_found(repository):
    repository.write("my bench/bench_{x}.py", "def bench_sort(\n    data, benchmark\n): ...")
    repository.write("tests/speed/test_a.py", "def test_a(benchmark): ...")
    repository.write("tests/speed/more/test_b.py", "def test_b(benchmark): ...")
    repository.write("tests/test_c.py", "def test_benchmark(): ...")
    repository.write("crates/core/Cargo.toml", CRATE)
    repository.write("crates/core/benches/fast.rs", "use criterion::*;")
    repository.write("crates/core/benches/other.rs", "use divan::*;")
    repository.write("src/sorting.cc", SOURCE)
    repository.write("third_party/x/theirs.cc", SOURCE)
    rules = "OBJECTS = sorting.o\nall: bench\nbench: $(OBJECTS)\n\tc++ $^ -o out/timing\n"
    repository.write("Makefile", rules + "theirs: third_party/x/theirs.cc\n")
    cargo = ["--bench", "fast", "--features", "simd", "--manifest-path", "crates/core/Cargo.toml"]
    assert entries(repository) == [
        ("pytest-benchmark", [], ["pytest", "my bench/bench_{{x}}.py", "tests/speed"]),
        ("criterion", ["cargo", "bench", "--no-run", *cargo], ["cargo", "bench", *cargo]),
        ("gbench", ["make", "bench"], ["{build}/out/timing"]),
    ]


def test_checkout_without_a_suite_has_none(repository, tmp_path):
    repository.write("benchmark.py", "def benchmark(benchmark): ...")
    repository.commit()
    assert suites_in(repository.root) == suites_in(tmp_path) == []


def test_suite_of_an_unknown_build_system_is_named(repository):
    repository.write("sorting.cc", SOURCE)
    with pytest.raises(Problem, match=r"sorting\.cc has benchmarks, but neither CMake nor Make"):
        entries(repository)
