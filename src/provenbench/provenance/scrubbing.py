"""Removes local paths and secrets from a program's output, before a record stores it."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from provenbench.files import shipped
from provenbench.files.layout import cache
from provenbench.provenance.credentials import credentials_among
from provenbench.provenance.variables import CARD_UUID

_MIN_SECRET_LENGTH = 6
"""Replacing a shorter value wherever it occurs would garble the text."""


def scrubbed(value: Any, places: Mapping[Path, str], variables: Mapping[str, str]) -> Any:
    """Replace secrets, GPU UUIDs and local paths, which hold user names, in any JSON value."""
    names = {shipped.PACKAGE: "{provenbench}", cache(): "{cache}", Path.home(): "~"}
    names |= {Path(sys.prefix): "{python}", Path(sys.base_prefix): "{python}", **places}
    paths = {str(path): name for path, name in names.items() if str(path) not in ("/", "/usr")}
    credentials = credentials_among({**os.environ, **variables})
    secrets = {secret: "{secret}" for secret in credentials if len(secret) >= _MIN_SECRET_LENGTH}
    forms = [rf"{re.escape(path)}(?![\w.-])" for path in sorted(paths, key=len, reverse=True)]
    pattern = re.compile("|".join([*map(re.escape, sorted(secrets, key=len)[::-1]), *forms]))
    replacements = paths | secrets

    def scrub(text: str) -> str:
        return CARD_UUID.sub("{uuid}", pattern.sub(lambda match: replacements[match[0]], text))

    return with_texts_changed(value, scrub)


def texts_in(value: Any) -> Iterator[str]:
    """Yield each text in a JSON value, with the keys of its objects."""
    if isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from texts_in(part)
    elif isinstance(value, str):
        yield value


def with_texts_changed(value: Any, change: Callable[[str], str], *, keys: bool = False) -> Any:
    """Apply a function to each text in a JSON value, and with `keys` to the keys of its objects."""
    if isinstance(value, dict):
        return {
            change(name) if keys else name: with_texts_changed(part, change, keys=keys)
            for name, part in value.items()
        }
    if isinstance(value, list):
        return [with_texts_changed(part, change, keys=keys) for part in value]
    return change(value) if isinstance(value, str) else value
