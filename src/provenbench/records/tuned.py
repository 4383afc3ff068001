"""The parameters that `tune` chose. They belong to one device and driver, and enter the key."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.files.layout import Results, slug
from provenbench.files.versioned import Stored, parse

_OWNER = ("cpu", "usable cpus", "device", "driver", "compiler", "lock")


class Choice(Stored):
    case: str
    device: str
    date: str
    parameters: dict[str, Any]
    origin: str


class Tuned(Stored):
    """One workload's on one target, for every device and driver that the target has had."""

    format: Literal[1] = 1
    choices: dict[str, Choice] = Field(default_factory=dict)

    def parameters(self, shared: Mapping[str, Any], identity: Mapping[str, Any]) -> dict[str, Any]:
        choice = self.choices and self.choices.get(place_of(shared, identity))
        return choice.parameters if choice else {}


def place_of(shared: Mapping[str, Any], identity: Mapping[str, Any]) -> str:
    """Another source may give the same names another meaning."""
    return digest([[shared.get(name) for name in (*_OWNER, "source")], identity])[:32]


def spelled(parameters: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={json.dumps(value)}" for name, value in sorted(parameters.items()))


def path_of(results: Results, target: str, workload: str) -> Path:
    return results.tuned / slug(target) / f"{slug(workload)}.json"


def read_tuned(results: Results, target: str, workload: str) -> Tuned:
    path = path_of(results, target, workload)
    if not path.exists():
        return Tuned()
    return parse(Tuned, path.read_bytes(), path.relative_to(results.folder.parent), "tune again")


def write_tuned(results: Results, target: str, workload: str, tuned: Tuned) -> None:
    write_whole(path_of(results, target, workload), tuned.model_dump_json(indent=1))
