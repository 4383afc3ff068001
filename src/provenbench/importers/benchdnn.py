"""The log of oneDNN's `benchdnn --mode=P`. The figure is a problem's minimum time."""

import re
from collections.abc import Iterator

from provenbench.importers.result import Figure
from provenbench.model.numerals import number

_TEMPLATE = "Output template: "
_VERDICT = re.compile(r"\d+:(FAILED|UNIMPLEMENTED|INVALID_ARGUMENTS)\b.*?__REPRO: (.*)")


def recognises(text: str) -> bool:
    return bool(re.search(rf"^({_TEMPLATE})?perf,(%|[cg]pu)", text, re.MULTILINE))


def read(text: str) -> Iterator[Figure]:
    lines = [line.strip() for line in text.splitlines()]
    failed = {_words(m[2]): m[1] for m in map(_VERDICT.match, lines) if m}
    names: list[str] = []
    for line_number, line in enumerate(lines, 1):
        if line.startswith(_TEMPLATE):
            names = line.removeprefix(_TEMPLATE).split(",")
        elif line.startswith("perf,"):
            try:
                figure = _figure(names, line.split(","))
            except ValueError as error:
                raise ValueError(f"line {line_number}: {error}") from None
            if verdict := failed.pop(_words(figure.case), None):
                figure.status, figure.reason = _status(verdict), f"benchdnn says {verdict}"
            yield figure
    for problem, verdict in failed.items():
        figure = _named(problem, "gpu" if "--engine=gpu" in problem else "cpu")
        figure.status, figure.reason = _status(verdict), f"benchdnn says {verdict}"
        yield figure


def _status(verdict: str) -> str:
    return "wrong" if verdict == "FAILED" else "crashed"


def _words(problem: str) -> str:
    return " ".join(word for word in problem.split() if not word.startswith("--mode"))


def _named(problem: str, engine: str) -> Figure:
    driver = re.search(r"(?:^| )--(\w+)(?= )", problem)
    workload = f"benchdnn {driver[1] if driver else ''}".strip()
    return Figure("benchdnn", engine, workload, "ms", "lower", "minimum", case=problem)


def _figure(names: list[str], cells: list[str]) -> Figure:
    at = next((index for index, name in enumerate(names) if name in ("%prb%", "%desc%")), None)
    if at is None or not {"%-time%", "%0time%"} & set(names):
        raise ValueError("it needs an `Output template:` line above it, with %prb% and %-time%")
    extra = len(cells) - len(names)  # a problem's own text may hold commas
    if extra < 0:
        raise ValueError("it has fewer fields than its template, so the log is truncated")
    cells[at : at + extra + 1] = [",".join(cells[at : at + extra + 1])]
    row = dict(zip(names, cells, strict=True))
    figure = _named(cells[at], row.get("%engine%", "cpu"))
    times = {n: number(row[n], "point") for n in ("%-time%", "%0time%") if n in row}
    figure.reported = next(iter(times.values()))
    if "%-time%" in times:
        figure.summary = {"min": times["%-time%"]}
    else:
        figure.statistic = "mean"
    figure.details = {
        n: row[c] for n, c in (("mean_ms", "%0time%"), ("impl", "%impl%")) if c in row
    }
    if not figure.reported:
        figure.status, figure.reason = "skipped", "benchdnn printed zeros: it did not run this"
    return figure
