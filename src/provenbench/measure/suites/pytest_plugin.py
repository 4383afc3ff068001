"""A plugin for pytest that lists a suite's benchmarks, or runs some, and reports their failures.

This file is copied to the report's folder of each process, and runs in the suite's Python. So it
imports nothing of provenbench, and keeps to the syntax of old Pythons.
"""

from __future__ import annotations

import functools
import gc
import json
from pathlib import Path
from typing import Any, Iterator  # noqa: UP035

import pytest

_FOLDER = Path(__file__).parent
_listed: list[str] = []
_failures: dict[str, tuple[str, str]] = {}


@functools.lru_cache(None)
def _order() -> Any:
    """Read the `names` of the benchmarks to run, and the `seconds` for each."""
    return json.loads((_FOLDER / "order.json").read_text("utf-8"))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Iterator[None]:
    """Put defaults ahead of the suite's options, and what must hold after those options."""
    if not hasattr(early_config.known_args_namespace, "benchmark_json"):
        raise pytest.UsageError("pytest-benchmark is not installed, or is switched off")
    args[:0] = [f"--benchmark-max-time={_order()['seconds']:.6f}", "--benchmark-min-rounds=3"]
    args += [f"--benchmark-json={_FOLDER / 'benchmarks.json'}", "--benchmark-enable"]
    args += [f"--benchmark-storage={_FOLDER}", "-o", f"cache_dir={_FOLDER / 'cache'}"]
    args += ["--benchmark-only", "--maxfail=0", "--continue-on-collection-errors"]
    if hasattr(early_config.known_args_namespace, "numprocesses"):
        args += ["-n0", "--dist=no"]  # pytest-benchmark times nothing under xdist
    if hasattr(early_config.known_args_namespace, "no_cov"):
        early_config.known_args_namespace.no_cov = True
        args.append("--no-cov")
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    config.option.benchmark_compare = config.option.benchmark_histogram = []
    config.option.benchmark_compare_fail = None


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Iterator[None]:
    """List a file that cannot be imported as a benchmark, which then fails."""
    files = {name.partition("::")[0] for name in _order()["names"]}
    is_unwanted = files and collector.nodeid not in files and type(collector) is pytest.Module
    if is_unwanted and not any("::" in word for word in collector.config.args):
        collector.collect = list  # importing a file of no selected benchmark would only cost time
    outcome: Any = yield
    report = outcome.get_result()
    if report.failed:
        _listed.append(report.nodeid)
        _failures[report.nodeid] = "crashed", _last_lines(str(report.longrepr))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Iterator[None]:
    yield  # the suite's `-k`, `-m` and hooks come first
    benchmarks = [item for item in items if "benchmark" in getattr(item, "fixturenames", ())]
    _listed.extend(item.nodeid for item in benchmarks)
    selected = set(_order()["names"])
    items[:] = [item for item in benchmarks if item.nodeid in selected]
    # Collecting pytest's objects takes longer than a short benchmark, and would always fall on the
    # same benchmark of a build.
    if items and hasattr(gc, "freeze"):
        gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call() -> None:
    gc.collect()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Iterator[None]:
    outcome: Any = yield
    report, error = outcome.get_result(), call.excinfo
    if report.passed:
        return
    said = _last_lines(error.exconly().partition("\n")[0] if error else str(report.longrepr))
    is_wrong = not error or error.errisinstance((AssertionError, pytest.fail.Exception))
    status = "skipped" if report.skipped else "wrong" if is_wrong else "crashed"
    _failures.setdefault(item.nodeid, (status, said))


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_benchmark_generate_machine_info() -> dict[str, Any]:
    """Leave out the description of the CPU, which takes a second. The record has one."""
    return {"cpu": {}}


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_benchmark_generate_commit_info() -> dict[str, Any]:
    return {}


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: Any) -> None:
    found = {"listed": _listed, "failures": _failures}
    (_FOLDER / "found.json").write_text(json.dumps(found), "utf-8")
    if session.exitstatus in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
        session.exitstatus = pytest.ExitCode.OK  # a benchmark that failed does so alone


def _last_lines(text: str) -> str:
    errors = [line[1:] for line in text.splitlines() if line.startswith("E ")]
    return " ".join(" ".join(errors or [text]).split())[:300]
