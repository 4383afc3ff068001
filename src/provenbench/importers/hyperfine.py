"""hyperfine's JSON. The figure is the mean; each run is a process."""

from collections.abc import Iterator
from typing import Any

from provenbench.importers.result import Figure, Foreign


class _Result(Foreign):
    command: str
    mean: float | None
    times: list[float] | None = None
    exit_codes: list[int | None] | None = None
    parameters: dict[str, str] | None = None


class _File(Foreign):
    results: list[_Result]


def recognises(found: dict[str, Any]) -> bool:
    return "results" in found


def read(found: dict[str, Any]) -> Iterator[Figure]:
    for result in _File.model_validate(found).results:
        figure = Figure("hyperfine", None, result.command, "s", "lower", "mean", result.mean)
        figure.processes = [[seconds] for seconds in result.times or []]
        figure.axes = result.parameters or {}
        if failed := [code for code in result.exit_codes or [] if code != 0]:
            figure.status = "crashed"
            figure.reason = f"{len(failed)} of its runs failed, with status {failed[0]}"
        yield figure
