"""Finds the problems and candidates that `judge`, or a `torch-model` workload, names."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from provenbench.model.axes import BACKWARD, PASS_AXIS, Value
from provenbench.model.errors import suggest
from provenbench.model.judging import (
    BASELINES,
    CANDIDATE_AXIS,
    PROBLEM_AXIS,
    Task,
    WorkloadLine,
    files_of,
)
from provenbench.study.cases import Case, Complain
from provenbench.study.config import WorkloadEntry
from provenbench.study.definitions import DEFINITION, definition_at, lines_of
from provenbench.worker.judging.sources import SourceFile

_SOURCE_SUFFIXES = (
    *(".py", ".so", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inl"),
    *(".cu", ".cuh", ".ptx", ".cubin", ".fatbin"),
)


@dataclass(frozen=True)
class Problems:
    """The problems in one file or folder. Methods raise ValueError with a message for the user."""

    files: dict[str, SourceFile]
    """Each problem's file, by its path within the folder without `.py`."""
    is_folder: bool
    """Whether the problems are an axis: those of a folder, or the lines of a definition."""
    definition: Path | None = None
    lines: Mapping[str, WorkloadLine] = field(default_factory=dict)
    """A definition's workload lines, in place of `files`."""

    @property
    def names(self) -> list[str]:
        return [*self.files, *self.lines]

    @classmethod
    def at(cls, path: Path) -> "Problems":
        if definition := definition_at(path):
            return cls({}, is_folder=True, definition=definition, lines=lines_of(definition))
        if not path.is_dir():
            if not path.is_file():
                raise ValueError(f"no such file or folder `{path}`")
            source = SourceFile(path)
            if lacking := source.lacking():
                raise ValueError(f"{path.name} is no problem: it has no `{lacking[0]}`")
            return cls({path.stem: source}, is_folder=False)
        names = (str(file.relative_to(path).with_suffix("")) for file in path.rglob("*.py"))
        visible = sorted((n for n in names if "/." not in f"/{n}"), key=_natural_sort_key)
        sources = {name: SourceFile(path / f"{name}.py") for name in visible}
        if not (files := {n: source for n, source in sources.items() if not source.lacking()}):
            raise ValueError(
                f"no file in `{path}` has `Model`, `get_inputs` and `get_init_inputs`, and there "
                f"is no {DEFINITION}"
            )
        return cls(files, is_folder=True)

    def check(self, settings: Mapping[str, str]) -> None:
        constants = dict.fromkeys(name for file in self.files.values() for name in file.constants)
        if settings and self.definition:
            raise ValueError(
                "a definition has no constants to set; its workload lines give its sizes"
            )
        for name in settings:
            if name not in constants:
                raise ValueError(f"no such constant `{name}`; {suggest(name, constants)}")
        for file in self.files.values():
            file.values(settings)

    def task(
        self, name: str, settings: Mapping[str, str], axes: Mapping[str, Value | None]
    ) -> Task:
        precision, dtype, timed_pass = (axes.get(a) for a in ("precision", "dtype", PASS_AXIS))
        if self.definition and (dtype or timed_pass):
            raise ValueError(
                "a definition states its types, and a backward pass is a definition of its own; "
                f"it takes no `{'dtype' if dtype else BACKWARD}`"
            )
        return Task(
            problem=os.path.abspath(self.definition or self.files[name].path),  # noqa: PTH100
            line=self.lines.get(name),
            settings=dict(settings),
            precision=str(precision) if precision else None,
            dtype=str(dtype) if dtype else None,
            varies_inputs=bool(axes.get("varies_inputs", True)),
            timed_pass=str(timed_pass) if timed_pass else None,
        )


def candidate_for(problem: str, candidate: str, root: Path) -> str:
    """Return a baseline's name or a candidate's path. In a folder, it is `PROBLEM.py`."""
    if candidate in BASELINES:
        return candidate
    path = root / candidate
    if not path.exists():
        known = [
            *BASELINES,
            *(
                os.path.relpath(file, root)
                for file in path.parent.glob("*")
                if file.suffix in (".py", ".json")
            ),
        ]
        raise ValueError(f"no such file or folder `{candidate}`; {suggest(candidate, known)}")
    return os.path.abspath(path / f"{problem}.py" if path.is_dir() else path)  # noqa: PTH100


def code_of(task: Task, candidate: str) -> list[Path]:
    """List a problem's and its candidate's files, with the nearby sources that they name."""
    files = [Path(name) for name in (task["problem"], candidate) if name not in BASELINES]
    code = [source for file in files for source in sources_of(file)]
    # Untrusted files may name a link, which must not make the user's other files readable.
    data = [path for path in map(Path, files_of(task)[1:]) if _is_plain_file(path, files[0])]
    return list(dict.fromkeys([*code, *data]))


def _is_plain_file(path: Path, beside: Path) -> bool:
    """Tell whether a file is reached without a link, from the folder shared with another."""
    common = Path(os.path.commonpath([path, beside]))
    return path.is_file() and path.resolve() == common.resolve() / path.relative_to(common)


def sources_of(file: Path) -> list[Path]:
    """List a problem's or candidate's file, and the nearby source files whose names occur in it.

    These are the modules that it imports, and the kernels and headers that it compiles. They are
    searched in turn. A file in a subfolder counts only if the subfolder's name occurs too.
    """
    sources, names = [file] if file.is_file() else [], {"__init__"}
    nearby = _entries(file.parent)
    for source in sources:  # the list grows
        names |= set(re.findall(r"[\w-]+", source.read_text(errors="replace")))
        while named := [path for path in nearby if path.name.partition(".")[0] in names]:
            nearby = [path for path in nearby if path not in named]
            nearby += [entry for path in named for entry in _entries(path)]
            code = (path for path in named if path.suffix in _SOURCE_SUFFIXES)
            sources += [path for path in code if path.is_file() and path != file]
    return sources


def _entries(folder: Path) -> list[Path]:
    """List a folder without hidden files or links. Untrusted code may have brought the links."""
    return sorted(path for path in folder.glob("[!.]*") if not path.is_symlink())


def problems_of(entry: WorkloadEntry, root: Path, complain: Complain) -> Problems | None:
    if not entry.problem:
        return None
    key = "problem"
    try:
        problems = Problems.at(root / entry.problem)
        key = "set"
        problems.check(entry.settings)
    except ValueError as error:
        raise complain((key,), str(error).replace(f"{root}/", "")) from None
    return problems


def with_problems_listed(entry: WorkloadEntry, problems: Problems) -> WorkloadEntry:
    """Add an axis with every problem of a folder, unless the config already selects some."""
    is_picked = PROBLEM_AXIS in entry.axes or any(PROBLEM_AXIS in c for c in entry.cases or ())
    if is_picked or not problems.is_folder:
        return entry
    return entry.model_copy(update={"axes": {PROBLEM_AXIS: problems.names} | entry.axes})


def judged_case(
    problems: Problems, entry: WorkloadEntry, case: Case, root: Path
) -> tuple[Task, str]:
    """Return a case's task and candidate, or raise ValueError."""
    default = "" if problems.is_folder else problems.names[0]
    name = str(case.axes.get(PROBLEM_AXIS, default))
    if name not in problems.files and name not in problems.lines:
        raise ValueError(f"no such problem `{name}`; {suggest(name, problems.names)}")
    candidate = candidate_for(name, str(case.axes[CANDIDATE_AXIS]), root)
    return problems.task(name, entry.settings, case.axes), candidate


def _natural_sort_key(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)
