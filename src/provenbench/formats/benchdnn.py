"""The log of oneDNN's `benchdnn --mode=P`. The value is a problem's minimum time."""

import collections
import re
from collections.abc import Iterator
from dataclasses import dataclass

from provenbench.formats.result import ImportedResult
from provenbench.model.numerals import number
from provenbench.study.cases import case_name

_TEMPLATE = re.compile(r"^(?:Output template|Template entries): (.*%.*)", re.MULTILINE)
_OUTCOME = re.compile(r"\d+:([A-Z_]+)\b.*?__REPRO: (.*\S)")
_FAILURES = dict.fromkeys(("UNIMPLEMENTED", "INVALID_ARGUMENTS", "UNTESTED_FAILED"), "crashed")
_FAILURES |= {"DEFERRED": "crashed", "FAILED": "wrong"}
_DETAILS = {"mean_ms": "%0time%", "impl": "%impl%"}
_SETTINGS = (
    *("dir", "prop", "cfg", "dt", "sdt", "ddt", "bia_dt", "tag", "stag", "wtag", "dtag"),
    *("stat_tag", "alg", "activation", "direction", "flags", "axis", "group", "mb", "attr"),
    *("ctx-init", "ctx-exe"),
)
"""The fields that belong to a problem. %prb% holds them, and %desc% does not."""
_OF_THE_RUN = re.compile(
    r"--(\w+$|(mode|mode-modifier|impl|skip-impl|global-\S+|engine|max-ms-per-prb|canonical"
    r"|(fix-times|repeats)-per-prb|fast-ref\S*|mem-check|allow-enum-tags-only|cpu-isa-hints"
    r"|memory-kind|stream-kind|num-streams|cold-cache|execution-mode|check-ref-impl)=)"
)
"""The driver and the run's options. A `__REPRO:` has them, and the newest %prb% does not."""


@dataclass
class _Timed:
    """A `perf` line."""

    result: ImportedResult
    problem: str
    has_options: bool
    """Whether `problem` holds its options, or only its shape."""

    def follows(self, problem: str) -> bool:
        """Return whether a `__REPRO:` on the line before it is about this problem."""
        return f" {problem}".endswith(f" {self.problem}") or self.may_be(problem)

    def may_be(self, problem: str) -> bool:
        """Return whether this line may be of the problem that a `__REPRO:` gives."""
        if self.has_options:
            return _problem_words(self.problem) == _problem_words(problem)
        axes = self.result.axes
        stated = dict(re.findall(r"--(dt|cfg|dir)=(\S+)", problem))
        settings = axes | {"dt": axes.get("sdt") or axes.get("dt", "")}
        return _shape(self.problem) == _shape(problem) and all(
            set(settings[name].split(":")) <= set(value.split(":"))
            for name, value in stated.items()
            if settings.get(name)
        )


def recognises(text: str) -> bool:
    return bool(_TEMPLATE.search(text) or re.search(r"^perf,(%|[cg]pu)", text, re.MULTILINE))


def read(text: str) -> Iterator[ImportedResult]:
    names: list[str] = []
    timed: list[_Timed] = []
    # By the whole line, which the summary at the log's end repeats.
    failures: dict[str, re.Match[str]] = {}
    placed, last = set(), None
    for line_number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if template := _TEMPLATE.match(line):
            names = template[1].split(",")
            if names[0] != "perf":
                raise ValueError(f"line {line_number}: the template must start with `perf,`")
        elif outcome := _OUTCOME.match(line):
            last = outcome if outcome[1] in _FAILURES else None
            failures |= {line: last} if last else {}
        elif line.startswith("perf,") and line != _header(names):
            try:
                timed.append(_timed(names, line.split(",")))
            except ValueError as error:
                raise ValueError(f"line {line_number}: {error}") from None
            if last and timed[-1].follows(last[2]):
                _fail(timed[-1].result, last[1])
                placed.add(last.string)
            last = None
    yield from _with_failures(timed, [m for line, m in failures.items() if line not in placed])


def _with_failures(timed: list[_Timed], failures: list[re.Match[str]]) -> list[ImportedResult]:
    """Fail each result that a failure may belong to. A failure with no time is a new result."""
    by_shape = collections.defaultdict(list)
    for line in timed:
        by_shape[_shape(line.problem)].append(line)
    untimed: dict[str, ImportedResult] = {}
    for failure, problem in (match.groups() for match in failures):
        results = [line.result for line in by_shape[_shape(problem)] if line.may_be(problem)]
        if not results:
            engine = "gpu" if "--engine=gpu" in problem else "cpu"
            results = [untimed.setdefault(_words(problem), _named(_words(problem), engine))]
        for result in results:
            _fail(result, failure)
    return [*(line.result for line in timed), *untimed.values()]


def _fail(result: ImportedResult, failure: str) -> None:
    result.status, result.reason = _FAILURES[failure], f"benchdnn says {failure}"


def _header(names: list[str]) -> str:
    """Return the line of column names that benchdnn prints below `Template entries:`."""
    text = ",".join(names)
    for mark, statistic in (("-", "min_"), ("0", "avg_"), ("+", "max_")):
        text = text.replace(f"%{mark}", statistic)
    return text.replace("%", "")


def _shape(problem: str) -> str:
    return problem.rpartition(" ")[2]


def _words(problem: str) -> str:
    return " ".join(word for word in problem.split() if not word.startswith(("--mode", "--impl=")))


def _problem_words(problem: str) -> str:
    return " ".join(word for word in problem.split() if not _OF_THE_RUN.match(word))


def _named(problem: str, engine: str) -> ImportedResult:
    driver = re.search(r"(?:^| )--(\w+)(?= )", problem)
    workload = f"benchdnn {driver[1] if driver else ''}".strip()
    return ImportedResult("benchdnn", engine, workload, "ms", "lower", "minimum", case=problem)


def _timed(names: list[str], cells: list[str]) -> _Timed:
    at = next((names.index(name) for name in ("%prb%", "%desc%") if name in names), None)
    if at is None or not {"%-time%", "%0time%"} & set(names):
        raise ValueError(
            "it needs an `Output template:` or `Template entries:` line above it, with %prb% and "
            "%-time%"
        )
    extra = len(cells) - len(names)  # a problem's text may hold commas
    if extra < 0:
        raise ValueError("it has fewer fields than its template, so the log is truncated")
    cells[at : at + extra + 1] = [",".join(cells[at : at + extra + 1])]
    row = dict(zip(names, cells, strict=True))
    result = _named(cells[at], row.get("%engine%", "cpu"))
    if "%prb%" in row and row.get("%driver%"):
        result.workload = f"benchdnn {row['%driver%']}"
    elif "%prb%" not in row:
        result.axes = {n: value for n in ("driver", *_SETTINGS) if (value := row.get(f"%{n}%"))}
        result.case = ",".join(filter(None, (case_name(result.axes), cells[at])))
    times = {n: number(row[n], "point") for n in ("%-time%", "%0time%") if n in row}
    result.reported = next(iter(times.values()))
    if "%-time%" in times:
        result.summary = {"min": times["%-time%"]}
    else:
        result.statistic = "mean"
    result.details = {name: row[field] for name, field in _DETAILS.items() if field in row}
    if not result.reported:
        result.status, result.reason = "skipped", "benchdnn printed zeros: it did not run this"
    return _Timed(result, cells[at], "%prb%" in row or cells[at].startswith("--"))
