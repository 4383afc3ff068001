"""The log of oneDNN's `benchdnn --mode=P`. The value is a problem's minimum time."""

import re
from collections.abc import Iterator

from provenbench.importers.result import ImportedResult
from provenbench.model.numerals import number

_TEMPLATE = "Output template: "
_FAILURE = re.compile(r"\d+:(FAILED|UNIMPLEMENTED|INVALID_ARGUMENTS)\b.*?__REPRO: (.*)")


def recognises(text: str) -> bool:
    return bool(re.search(rf"^({_TEMPLATE})?perf,(%|[cg]pu)", text, re.MULTILINE))


def read(text: str) -> Iterator[ImportedResult]:
    lines = [line.strip() for line in text.splitlines()]
    failed = {_words(m[2]): m[1] for m in map(_FAILURE.match, lines) if m}
    names: list[str] = []
    for line_number, line in enumerate(lines, 1):
        if line.startswith(_TEMPLATE):
            names = line.removeprefix(_TEMPLATE).split(",")
        elif line.startswith("perf,"):
            try:
                result = _result(names, line.split(","))
            except ValueError as error:
                raise ValueError(f"line {line_number}: {error}") from None
            if failure := failed.pop(_words(result.case), None):
                result.status, result.reason = _status(failure), f"benchdnn says {failure}"
            yield result
    for problem, failure in failed.items():
        result = _named(problem, "gpu" if "--engine=gpu" in problem else "cpu")
        result.status, result.reason = _status(failure), f"benchdnn says {failure}"
        yield result


def _status(failure: str) -> str:
    return "wrong" if failure == "FAILED" else "crashed"


def _words(problem: str) -> str:
    return " ".join(word for word in problem.split() if not word.startswith("--mode"))


def _named(problem: str, engine: str) -> ImportedResult:
    driver = re.search(r"(?:^| )--(\w+)(?= )", problem)
    workload = f"benchdnn {driver[1] if driver else ''}".strip()
    return ImportedResult("benchdnn", engine, workload, "ms", "lower", "minimum", case=problem)


def _result(names: list[str], cells: list[str]) -> ImportedResult:
    at = next((index for index, name in enumerate(names) if name in ("%prb%", "%desc%")), None)
    if at is None or not {"%-time%", "%0time%"} & set(names):
        raise ValueError("it needs an `Output template:` line above it, with %prb% and %-time%")
    extra = len(cells) - len(names)  # a problem's own text may hold commas
    if extra < 0:
        raise ValueError("it has fewer fields than its template, so the log is truncated")
    cells[at : at + extra + 1] = [",".join(cells[at : at + extra + 1])]
    row = dict(zip(names, cells, strict=True))
    result = _named(cells[at], row.get("%engine%", "cpu"))
    times = {n: number(row[n], "point") for n in ("%-time%", "%0time%") if n in row}
    result.reported = next(iter(times.values()))
    if "%-time%" in times:
        result.summary = {"min": times["%-time%"]}
    else:
        result.statistic = "mean"
    result.details = {
        n: row[c] for n, c in (("mean_ms", "%0time%"), ("impl", "%impl%")) if c in row
    }
    if not result.reported:
        result.status, result.reason = "skipped", "benchdnn printed zeros: it did not run this"
    return result
