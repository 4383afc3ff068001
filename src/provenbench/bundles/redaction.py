"""Removes credentials, the home folder's path and the shell's values from text and configs."""

import functools
import os
import re
import shlex
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from provenbench.model.axes import Value, as_text
from provenbench.model.placeholders import fill_words
from provenbench.provenance import credentials
from provenbench.provenance.credentials import REDACTED, WORD_BREAK, credentials_in, is_distinctive
from provenbench.study.commands import words_of
from provenbench.study.loading import Study

_COMMANDS = ("command", "prepare", "test")
_Place = tuple[str, ...]
_SHARED_FOLDERS = ("/", "/tmp", "/var/tmp", "/usr")
"""Home folders of containers and services. They stay: they name nobody, and scripts need them."""


def _any_of(values: Iterable[str]) -> re.Pattern[str]:
    """Make a pattern for any of the values, longest first. A short value must be a whole word."""
    forms = [
        re.escape(v) if len(v) > 12 else rf"(?<![^\W_]){re.escape(v)}(?![^\W_])"
        for v in sorted(values, key=lambda value: (-len(value), value))
    ]
    return re.compile("|".join(forms) or "(?!)")


def _any_folder(folders: Iterable[Path]) -> re.Pattern[str]:
    """Make a pattern for any of the folders. A top-level one like `/root` must start a path."""
    start = r"(?:(?<![\w.~}-])|(?<=-[A-Za-z]))"
    forms = [
        rf"{'' if len(folder.parts) > 2 else start}{re.escape(str(folder))}(?![\w-]|\.\w)"
        for folder in sorted(set(folders), key=lambda folder: -len(str(folder)))
        if str(folder) not in _SHARED_FOLDERS
    ]
    return re.compile("|".join(forms) or "(?!)")


class Redactor:
    """Replaces a study's secrets in text. It must learn all of them before its first use."""

    def __init__(self, study: Path) -> None:
        self._home = _any_folder([Path.home(), Path.home().resolve()])
        self._study = _any_folder([study])
        self._secrets: dict[str, str] = {}
        """Each secret that is replaced wherever it occurs, with its placeholder."""
        self._private: dict[str, str] = {}
        """Each value that is replaced only in a program's output, with its placeholder."""
        self._numbered = 0
        self.learn(credentials.credentials_among(os.environ))

    def learn(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            for form in {secret, urllib.parse.quote(secret, safe=""), urllib.parse.unquote(secret)}:
                if is_distinctive(form):
                    self._secrets.setdefault(form, REDACTED)
                elif len(form) > 2:
                    self._private.setdefault(form, REDACTED)

    def learn_from(self, text: str | Sequence[str]) -> None:
        """Learn the credentials in a text, or in a command's words."""
        self.learn(credentials_in(text if isinstance(text, str) else _joined(text)))

    def learn_axis_value(self, secret: str) -> None:
        """Learn a secret axis value. Its placeholder is numbered, so that cases stay distinct."""
        if self._secrets.get(secret, REDACTED) == REDACTED:
            self._numbered += 1
            self._secrets[secret] = f"{REDACTED}-{self._numbered}"

    def learn_private(self, placeholders: Mapping[str, str]) -> None:
        """Learn values that are not credentials, but must not appear in a program's output."""
        self._private = {v: p for v, p in placeholders.items() if is_distinctive(v)} | self._private

    def is_secret(self, value: str) -> bool:
        return value in self._secrets or self._private.get(value) == REDACTED

    def holds_secret(self, text: str) -> bool:
        present = [secret for secret in self._secrets if is_distinctive(secret) and secret in text]
        return bool(present and _any_of(present).search(text))

    def without_home(self, text: str) -> str:
        return self._home.sub("~", text)

    def name(self, text: str) -> str:
        """Replace the known secrets and the home folder, as in the name of a file."""
        hidden = self._secrets_pattern.sub(lambda match: self._secrets[match[0]], text)
        return self.without_home(hidden)

    @functools.cache  # noqa: B019 (many records share their texts)
    def text(self, text: str) -> str:
        """Replace the known secrets, the home folder, and whatever else looks like a credential."""
        return credentials.without_credentials(self.name(text))

    def words(self, words: Sequence[str]) -> list[str]:
        """Redact a command's words, and write the study's path as `{study}` so it is portable."""
        return self.text(self._study.sub("{study}", _joined(words))).split(WORD_BREAK)[:-1]

    def value(self, value: Any) -> Any:
        """Redact each text in a JSON value."""
        return credentials.with_texts_changed(value, self.text)

    def message(self, text: str) -> str:
        """Redact a program's output, in which the private values are replaced too."""
        hidden = self._private_pattern.sub(lambda match: self._private[match[0]], self.name(text))
        return self.text(hidden)

    @functools.cached_property
    def _secrets_pattern(self) -> re.Pattern[str]:
        return _any_of(self._secrets)

    @functools.cached_property
    def _private_pattern(self) -> re.Pattern[str]:
        return _any_of(self._private)


def _joined(words: Sequence[str]) -> str:
    return "".join(word + WORD_BREAK for word in words)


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
    is_in_workload = place[:1] == ("workloads",) and place[2:-1] in ((), ("build",), ("check",))
    return is_in_workload and len(place) > 2 and place[-1] in _COMMANDS and bool(value)


def _is_wholly_secret(place: _Place, value: str) -> bool:
    if place[-2:-1] == ("env",):
        return credentials.is_secret_variable(place[-1], value)
    return place[2:-1] in (("axes",), ("cases",), ("set",)) and credentials.is_secret_axis(
        place[-1], value
    )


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
        commands = [entry.command, entry.prepare]
        commands += [entry.build.command, entry.build.test] if entry.build else []
        commands += [check.command for check in entry.check or []]
        for case in workload.cases:
            for words in filter(None, commands):
                redactor.learn_from(fill_words(words, case.stated))
            # Only an axis's value is new here. Its placeholder is numbered, as cases must differ.
            values = {as_text(value) for value in case.stated.values()}
            for secret in credentials.credentials_among(entry.variables(case.stated)):
                parts = [secret] if secret in values else []
                parts += [v for v in values if v in secret and is_distinctive(v)]
                for part in parts:
                    redactor.learn_axis_value(part)
            learn_secrets_of_axes(case.stated, redactor)


def learn_secrets_of_axes(axes: Mapping[str, Value], redactor: Redactor) -> None:
    for axis, value in ((axis, as_text(value)) for axis, value in axes.items()):
        is_secret = credentials.is_secret_axis(axis, value) or redactor.is_secret(value)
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
    """List the config keys, such as `targets.cpu.env.TOKEN`, whose values gained `marker`."""
    pairs = zip(_leaves(given), _leaves(published), strict=False)
    changed = (p for (_, old), (p, new) in pairs if str(new).count(marker) > str(old).count(marker))
    return list(dict.fromkeys(".".join(place) for place in changed))


def yaml_text(published: Any, given: Any, file: Path | None, redactor: Redactor) -> bytes:
    """Return a published document as YAML. Its original text stays if that has nothing private."""
    if file and published == given:
        text = file.read_bytes().decode(errors="replace")
        if "#" not in text and "\0" not in text and redactor.text(text) == text:
            return text.encode()
    return yaml.safe_dump(published, sort_keys=False, allow_unicode=True).encode()
