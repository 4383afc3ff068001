"""The parameters that `tune` chose. They belong to one device and driver, and enter the key."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.files.layout import Results, slug
from provenbench.files.versioned import Stored, parse

TUNED_FOR = ("cpu", "usable cpus", "device", "driver", "compiler", "lock")
"""The part of the stack that tuned parameters belong to. Stored digests depend on this order."""


class Choice(Stored):
    """The parameters for one case on one device, and where they came from."""

    case: str
    device: str
    date: str
    parameters: dict[str, object]
    origin: str


class Tuned(Stored):
    """The choices for one workload, on every device and driver that its target has had."""

    format: Literal[1] = 1
    choices: dict[str, Choice] = Field(default_factory=dict)

    def parameters(
        self, shared: Mapping[str, object], identity: Mapping[str, object]
    ) -> dict[str, object]:
        choice = self.choices and self.choices.get(choice_name(shared, identity))
        return choice.parameters if choice else {}


def choice_name(shared: Mapping[str, object], identity: Mapping[str, object]) -> str:
    """Name a case's choice. It covers the source, which gives the parameters their meaning."""
    return digest([[shared.get(name) for name in (*TUNED_FOR, "source")], identity])[:32]


def as_text(parameters: Mapping[str, object]) -> str:
    return " ".join(f"{name}={json.dumps(value)}" for name, value in sorted(parameters.items()))


def path_of(results: Results, target: str, workload: str) -> Path:
    return results.tuned / slug(target) / f"{slug(workload)}.json"


def read_tuned(results: Results, target: str, workload: str) -> Tuned:
    path = path_of(results, target, workload)
    if not path.exists():
        return Tuned()
    return parse(Tuned, path.read_bytes(), path.relative_to(results.folder.parent), "tune again")


def write_tuned(results: Results, target: str, workload: str, tuned: Tuned) -> None:
    results.require_replaceable([path := path_of(results, target, workload)])
    write_whole(path, tuned.model_dump_json(indent=1))
