"""Removes local paths and secrets from a program's output."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from provenbench.files import shipped
from provenbench.files.layout import cache
from provenbench.provenance.variables import CARD_UUID, secrets_in


def scrubbed(value: Any, places: Mapping[Path, str], variables: Mapping[str, str]) -> Any:
    """Replace paths, which hold user names, secrets and cards' UUIDs in any JSON value."""
    names = {shipped.PACKAGE: "{provenbench}", cache(): "{cache}", Path.home(): "~"}
    names |= {Path(sys.prefix): "{python}", Path(sys.base_prefix): "{python}", **places}
    paths = {str(path): name for path, name in names.items() if str(path) not in ("/", "/usr")}
    secrets = dict.fromkeys(secrets_in({**os.environ, **variables}).values(), "{secret}")
    forms = [rf"{re.escape(path)}(?![\w.-])" for path in sorted(paths, key=len, reverse=True)]
    pattern = re.compile("|".join([*map(re.escape, secrets), *forms]))

    def scrub(item: Any) -> Any:
        if isinstance(item, dict):
            return {name: scrub(part) for name, part in item.items()}
        if isinstance(item, list):
            return list(map(scrub, item))
        if isinstance(item, str):
            item = pattern.sub(lambda match: (paths | secrets)[match[0]], item)
            return CARD_UUID.sub("{uuid}", item)
        return item

    return scrub(value)
