"""The config and the environments' files as a bundle holds them: no credentials, no comments."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from provenbench.bundles.redaction import Redactor
from provenbench.files.layout import CONFIG
from provenbench.model.axes import Value, as_text
from provenbench.model.placeholders import fill_words
from provenbench.provenance.credentials import (
    REDACTED,
    credentials_in,
    is_secret_axis,
    is_secret_variable,
)
from provenbench.study.commands import words_of
from provenbench.study.loading import Study

_COMMANDS = ("command", "prepare")
_Place = tuple[str, ...]


def _leaves(value: Any, place: _Place = ()) -> Iterator[tuple[_Place, str | list[str]]]:
    """Yield each text of a YAML document with its keys. A command is one list of words."""
    if _is_command(place, value):
        yield place, words_of(value) if isinstance(value, str) else value
    elif isinstance(value, dict):
        for key, part in value.items():
            yield from _leaves(part, (*place, key))
    elif isinstance(value, list):
        for part in value:
            yield from _leaves(part, place)
    elif isinstance(value, str):
        yield place, value


def _is_command(place: _Place, value: Any) -> bool:
    is_there = place[:1] == ("workloads",) and place[2:-1] in ((), ("build",), ("check",))
    return is_there and len(place) > 2 and place[-1] in _COMMANDS and bool(value)


def _is_wholly_secret(place: _Place, value: str) -> bool:
    if place[-2:-1] == ("env",):
        return is_secret_variable(place[-1], value)
    return place[2:-1] in (("axes",), ("cases",), ("set",)) and is_secret_axis(place[-1], value)


def learn_secrets(document: Any, redactor: Redactor) -> None:
    """Teach a redactor the credentials of a config, or of an environment's file."""
    for place, value in _leaves(document):
        if isinstance(value, str) and _is_wholly_secret(place, value):
            redactor.learn([value])
        redactor.learn_from(value)


def learn_secrets_of_cases(study: Study, redactor: Redactor) -> None:
    """Teach a redactor the credentials among the axes' values, as with `--password {axis}`."""
    for workload in study.workloads.values():
        entry = workload.entry
        commands = [entry.command, entry.prepare, entry.build.command if entry.build else None]
        commands += [check.command for check in entry.check or []]
        for case in workload.cases:
            for words in filter(None, commands):
                redactor.learn_from(fill_words(words, case.stated))
            learn_secrets_of_axes(case.stated, redactor)


def learn_secrets_of_axes(axes: Mapping[str, Value], redactor: Redactor) -> None:
    for axis, value in ((axis, as_text(value)) for axis, value in axes.items()):
        is_secret = is_secret_axis(axis, value) or redactor.is_secret(value)
        for secret in [value] if is_secret else credentials_in(value):
            redactor.learn_axis_value(secret)


def redacted(value: Any, redactor: Redactor, place: _Place = ()) -> Any:
    """Return a YAML document without its credentials, and with `~` for the home folder."""
    if _is_command(place, value):
        words = words_of(value) if isinstance(value, str) else value
        if (published := redactor.words(words)) == words:
            return value
        return shlex.join(published) if isinstance(value, str) else published
    if isinstance(value, dict):
        is_named = place in (("targets",), ("workloads",))
        return {
            redactor.text(key) if is_named else key: redacted(part, redactor, (*place, key))
            for key, part in value.items()
        }
    if isinstance(value, list):
        return [redacted(part, redactor, place) for part in value]
    if not isinstance(value, str):
        return value
    if _is_wholly_secret(place, value) and redactor.name(value) == value:
        return REDACTED
    return redactor.text(value)


def places_with(marker: str, given: Any, published: Any) -> list[str]:
    """Name the keys, such as `targets.cpu.env.TOKEN`, whose values gained a placeholder."""
    pairs = zip(_leaves(given), _leaves(published), strict=False)
    changed = (p for (_, old), (p, new) in pairs if str(new).count(marker) > str(old).count(marker))
    return list(dict.fromkeys(".".join(place) for place in changed))


def yaml_text(published: Any, given: Any, file: Path | None, redactor: Redactor) -> bytes:
    """Return a document as YAML. Its file's own text is kept only if that says nothing more."""
    if file and published == given:
        text = file.read_bytes().decode(errors="replace")
        if "#" not in text and "\0" not in text and redactor.text(text) == text:
            return text.encode()
    return yaml.safe_dump(published, sort_keys=False, allow_unicode=True).encode()


def config_files(study: Study) -> set[Path]:
    """Return the real paths of the config's layers."""
    return {path.resolve() for path in (study.root / CONFIG, *map(Path, study.overrides.files))}
