"""The part of the config that describes a command workload."""

import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator, model_validator

from provenbench.model import units
from provenbench.model.errors import suggest
from provenbench.model.job import NAMED
from provenbench.study.document import Name, OneOrMore, Section, Text, choice, mistake
from provenbench.study.shell_syntax import not_a_program, operator_in, unexpanded_in


def words_of(line: str) -> list[str]:
    return shlex.split(line.replace("\xa0", " "))  # web pages use no-break spaces


def _split(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    try:
        words = words_of(given)
    except ValueError as error:
        raise mistake(f"cannot be split into words: {str(error).lower()}") from None
    if operator := operator_in(given):
        advice = "use `stdin: FILE`" if operator == "<" else "put it in a script"
        why = f"no shell runs this, so `{operator}` would be plain text"
        raise mistake(f"{why}; {advice}, or write the command as a list if that is meant")
    if words and (fault := not_a_program(words[0]) or unexpanded_in(given)):
        raise mistake(f"no shell runs this, so {fault}")
    return words


def _starting_with_a_program(words: list[str]) -> list[str]:
    if why := not_a_program(words[0]):
        raise mistake(f"no shell runs this, so {why}")
    return words


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise mistake(f"not a regular expression: {error}") from None
    return text


def _within_working_folder(pattern: str) -> str:
    path = PurePosixPath(pattern)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise mistake("must be a pattern within the folder in which the command runs, like `*.log`")
    if any("**" in part and part != "**" for part in path.parts):
        raise mistake("`**` stands for any folders, so it needs a `/` beside it: `**/*.log`")
    return pattern


KeptPattern = Annotated[Text, AfterValidator(_within_working_folder)]
Words = Annotated[
    list[str],
    BeforeValidator(_split),
    Field(min_length=1),
    AfterValidator(_starting_with_a_program),
]
Pattern = Annotated[Text, AfterValidator(_regex)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]


def matches_any_output(pattern: str) -> bool:
    return all(re.search(pattern, text) for text in ("", "anything"))


class MetricRule(Section):
    """How to read a metric from a command's output. With no pattern, it is the wall time."""

    measure: Annotated[str, choice(*NAMED)] | None = None
    """A built-in metric to measure. A metric that is named after one needs no such key."""
    pattern: Pattern | None = None
    unit: str = ""
    better: Annotated[str, choice("lower", "higher")] | None = None
    take: Annotated[str, choice("first", "last")] | None = None
    decimal: Annotated[str, choice("point", "comma")] | None = None

    @property
    def is_steady(self) -> bool:
        """Whether other work on the machine hardly changes the metric."""
        return bool(self.measure and NAMED[self.measure].is_steady)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.measure:
            named = NAMED[self.measure]
            self.unit, self.better = self.unit or named.shown_in, self.better or "lower"
            if self.pattern or self.better != "lower" or not units.factor(named.unit, self.unit):
                why = f"takes no pattern, is in a unit like `{named.shown_in}`, and lower is better"
                raise mistake(f"`{self.measure}` {why}")
            return self
        pattern = re.compile(self.pattern or "")
        if not self.unit and (not self.pattern or "unit" in pattern.groupindex):
            self.unit = "ms"
        if not self.pattern and (not units.is_time(self.unit) or self.better == "higher"):
            raise mistake("with no `pattern` this is wall time: a time, where lower is better")
        numbers = pattern.groups - ("unit" in pattern.groupindex)
        if self.pattern and "value" not in pattern.groupindex and numbers != 1:
            why = "needs one group for the number; of several, name it `(?P<value>…)`"
            raise mistake(why, "pattern")
        self.better = self.better or units.usually_better(self.unit)
        if self.better is None:
            raise mistake("say which way is `better`: `lower` or `higher`")
        return self


def _normalised_name(name: str) -> str:
    return re.sub("[ _]", "-", name.strip().lower())


def _metrics_by_name(given: Any, validate: Any) -> Any:
    """Accept the short forms of `metric`: a name, a list of names, or a single rule."""
    if isinstance(given, str):
        given = given.split(",")
    if isinstance(given, list):
        for name in given or [""]:
            if _normalised_name(str(name)) not in (*NAMED, "time"):
                raise mistake(f"no such metric `{name}`; {suggest(str(name), ['time', *NAMED])}")
        given = dict.fromkeys(map(_normalised_name, given))
    if isinstance(given, dict) and all(isinstance(v, dict | None) for v in given.values()):
        return validate({name: _with_measure(name, rule or {}) for name, rule in given.items()})
    rule = MetricRule.model_validate(given)
    return {rule.measure or ("time" if units.is_time(rule.unit) else "value"): rule}


def _with_measure(name: str, rule: dict[str, object]) -> dict[str, object]:
    is_named = _normalised_name(name) in NAMED and not rule.get("pattern")
    return {"measure": _normalised_name(name)} | rule if is_named else rule


Metrics = Annotated[dict[Name, MetricRule], WrapValidator(_metrics_by_name)]


class Check(Section):
    """A test of a command's result, applied to every process."""

    stdout: Pattern | None = None
    stdout_sha256: Sha256 | None = None
    file: Text | None = None
    sha256: Sha256 | None = None
    against: Text | None = None
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    command: Words | None = None

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.stdout or self.stdout_sha256 or self.file or self.command):
            raise mistake("needs `stdout`, `file` or `command`, or to be the word `none`")
        if bool(self.file) != bool(self.sha256 or self.against):
            raise mistake("`file` goes with `sha256` or `against`")
        if "tolerance" in self.model_fields_set and not self.against:
            raise mistake("only `against` takes a tolerance", "tolerance")
        if self.tolerance >= 1:
            raise mistake("it is relative, so 1 or more would let zeros pass", "tolerance")
        if self.stdout and matches_any_output(self.stdout):
            raise mistake("this matches any output; say `check: none` if that is meant", "stdout")
        return self


def _checks(given: Any, validate: Any) -> Any:
    if isinstance(given, str) and given.lower() == "none":
        return []
    if isinstance(given, str) or given == []:
        raise mistake("expected a check such as `{stdout: REGEX}`, or the word `none`")
    return validate(given if isinstance(given, list) else [given])


Checks = Annotated[list[Check], WrapValidator(_checks)]


class Build(Section):
    """A step that fills `{build}`, once for each value of the axes that it names."""

    command: Words = Field(default_factory=list)
    """Without a command, `{build}` is a copy of the source."""
    test: Words = Field(default_factory=list)
    """A command that runs after the build. If it fails, the build's cases are `wrong`."""
    source: Text | None = None
    ref: Text | None = None
    timeout: Annotated[float, Field(gt=0, le=1e7)] = 3600.0
    python_path: OneOrMore[Text] = Field(default_factory=lambda: ["src", "."])
    """The folders of `{build}` that Python imports from, ahead of installed packages."""

    @property
    def texts(self) -> list[str]:
        """The texts whose placeholders name the axes that choose a build."""
        return [*self.command, *self.test, self.source or "", self.ref or ""]

    @model_validator(mode="after")
    def _default_source(self) -> Self:
        if self.ref and not self.source:
            self.source = "."
        if not self.command and not self.source:
            raise mistake("needs a `command`, or a `source` or `ref` to copy")
        return self
