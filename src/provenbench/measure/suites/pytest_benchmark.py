"""Lists, selects and reads the benchmarks of a pytest suite that uses pytest-benchmark."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from provenbench.formats.json_files import read_pytest_benchmark
from provenbench.formats.result import ImportedResult
from provenbench.measure.suites.harness import Harness, Output, Run
from provenbench.model.measurement import FailureStatus
from provenbench.model.suites import Invocation

_PLUGIN = "provenbench_suite"


class _Found(BaseModel, defer_build=True):
    """What the plugin reports."""

    listed: list[str]
    failures: dict[str, tuple[FailureStatus, str]]


class PytestBenchmark(Harness):
    title = "pytest-benchmark"
    method = "time of an iteration, by pytest-benchmark"
    timed_frame = r"\brunner pytest_benchmark/fixture\.py$"

    def names(self, run: Run) -> list[str]:
        # A plugin may shuffle the tests, and two builds must list them alike.
        return sorted(set(_found(run(self.invocation([], 0))).listed))

    def invocation(self, names: Sequence[str], seconds: float) -> Invocation:
        # In `env PYTHONPATH=... pytest`, the plugin must stay on the path.
        words = [f"{w}:{{report}}" if w.startswith("PYTHONPATH=") else w for w in self.command]
        built = self.entry.build.python_path if self.entry.build else []
        return {
            "words": [*words, "-p", _PLUGIN],
            "python_path": [*(os.path.normpath(f"{{build}}/{name}") for name in built), "{report}"],
            "files": {
                f"{_PLUGIN}.py": Path(__file__).with_name("pytest_plugin.py").read_text("utf-8"),
                "order.json": json.dumps({"names": names, "seconds": seconds}),
            },
        }

    def results(self, output: Output) -> Iterator[ImportedResult]:
        failures = _found(output).failures
        for name, (status, reason) in failures.items():
            result = ImportedResult(self.title, None, name, "s", "lower", "mean")
            result.status, result.reason = status, reason
            yield result
        # A test whose assertion fails after its benchmark has a time in the file all the same.
        if timed := output.files.get("benchmarks.json"):
            results = read_pytest_benchmark(json.loads(timed))
            yield from (result for result in results if result.workload not in failures)


def _found(output: Output) -> _Found:
    return _Found.model_validate_json(output.file("found.json"))
