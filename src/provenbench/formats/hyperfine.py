"""hyperfine's JSON. The value is the mean; each run is a process."""

from collections.abc import Iterator

from provenbench.formats.result import ImportedResult, ToolJson


class _Result(ToolJson):
    command: str
    mean: float | None
    times: list[float] | None = None
    exit_codes: list[int | None] | None = None
    parameters: dict[str, str] | None = None


class _File(ToolJson):
    results: list[_Result]


def read(document: object) -> Iterator[ImportedResult]:
    for entry in _File.model_validate(document).results:
        result = ImportedResult("hyperfine", None, entry.command, "s", "lower", "mean", entry.mean)
        result.processes = [[seconds] for seconds in entry.times or []]
        result.axes = entry.parameters or {}
        if failed := [code for code in entry.exit_codes or [] if code != 0]:
            result.status = "crashed"
            result.reason = f"{len(failed)} of its runs failed, with status {failed[0]}"
        yield result
