"""Takes credentials, the home folder's path and the shell's values out of text to be published."""

import functools
import os
import re
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from provenbench.provenance.credentials import (
    REDACTED,
    WORD_BREAK,
    credentials_among,
    credentials_in,
    is_distinctive,
    without_credentials,
)
from provenbench.provenance.scrubbing import with_texts_changed

_SHARED_FOLDERS = ("/", "/tmp", "/var/tmp", "/usr")
"""Containers and services have these as their home. They name nobody, and scripts need them."""


def _any_of(values: Iterable[str]) -> re.Pattern[str]:
    """Match any of some values, the longest first. A short one must be a whole word."""
    forms = [
        re.escape(v) if len(v) > 12 else rf"(?<![^\W_]){re.escape(v)}(?![^\W_])"
        for v in sorted(values, key=lambda value: (-len(value), value))
    ]
    return re.compile("|".join(forms) or "(?!)")


def _any_folder(folders: Iterable[Path]) -> re.Pattern[str]:
    """Match the path of any of some folders. One like `/root` must start the path."""
    start = r"(?:(?<![\w.~}-])|(?<=-[A-Za-z]))"
    forms = [
        rf"{'' if len(folder.parts) > 2 else start}{re.escape(str(folder))}(?![\w-]|\.\w)"
        for folder in sorted(set(folders), key=lambda folder: -len(str(folder)))
        if str(folder) not in _SHARED_FOLDERS
    ]
    return re.compile("|".join(forms) or "(?!)")


class Redactor:
    """Knows a study's secrets. It must learn all of them before it changes any text."""

    def __init__(self, study: Path) -> None:
        self._home = _any_folder([Path.home(), Path.home().resolve()])
        self._study = _any_folder([study])
        self._secrets: dict[str, str] = {}
        """Each secret that is replaced wherever it occurs, with its placeholder."""
        self._private: dict[str, str] = {}
        """The same for values that are replaced only in what a program said."""
        self._numbered = 0
        self.learn(credentials_among(os.environ))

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
        """Learn a secret that tells cases apart, and so needs a placeholder of its own."""
        if self._secrets.get(secret, REDACTED) == REDACTED:
            self._numbered += 1
            self._secrets[secret] = f"{REDACTED}-{self._numbered}"

    def learn_private(self, placeholders: Mapping[str, str]) -> None:
        """Learn values that are no credentials, but that a program's messages must not show."""
        self._private = {v: p for v, p in placeholders.items() if is_distinctive(v)} | self._private

    def is_secret(self, value: str) -> bool:
        return value in self._secrets or self._private.get(value) == REDACTED

    def holds_secret(self, text: str) -> bool:
        found = [secret for secret in self._secrets if is_distinctive(secret) and secret in text]
        return bool(found and _any_of(found).search(text))

    def without_home(self, text: str) -> str:
        return self._home.sub("~", text)

    def name(self, text: str) -> str:
        """Replace the known secrets and the home folder, as in the name of a file."""
        return self.without_home(self._known.sub(lambda match: self._secrets[match[0]], text))

    @functools.cache  # noqa: B019 (many records share their texts)
    def text(self, text: str) -> str:
        """Replace the known secrets, the home folder, and whatever else looks like a credential."""
        return without_credentials(self.name(text))

    def words(self, words: Sequence[str]) -> list[str]:
        """Do the same for a command, whose paths into the study then work on any machine."""
        return self.text(self._study.sub("{study}", _joined(words))).split(WORD_BREAK)[:-1]

    def value(self, value: Any) -> Any:
        """Do the same for each text in a JSON value."""
        return with_texts_changed(value, self.text)

    def message(self, text: str) -> str:
        """Do the same for what a program said, and replace the private values too."""
        hidden = self._hidden.sub(lambda match: self._private[match[0]], self.name(text))
        return self.text(hidden)

    @functools.cached_property
    def _known(self) -> re.Pattern[str]:
        return _any_of(self._secrets)

    @functools.cached_property
    def _hidden(self) -> re.Pattern[str]:
        return _any_of(self._private)


def _joined(words: Sequence[str]) -> str:
    return "".join(word + WORD_BREAK for word in words)
