"""Expands a target that lists several environments or Slurm nodes into one target for each."""

from collections.abc import Iterator
from typing import Any

from provenbench.study.config import Config
from provenbench.study.document import Document, Place, Yaml
from provenbench.study.node_lists import nodes_in

_Variant = tuple[str, Place, dict[str, Any]]
"""The end of a new target's name, the key that it comes from, and the target."""


def read_config(document: Document, plain: Yaml) -> Config:
    """Validate a config. Afterwards, `document` reports an expanded target at its declaration."""
    declared = plain.get("targets") if isinstance(plain, dict) else None
    if not isinstance(plain, dict) or not isinstance(declared, dict):
        return document.validate(plain, Config)
    targets, stacks = written_out(document, declared)
    config = document.validate(plain | {"targets": targets}, Config)
    config.stacks.update(stacks)
    return config


def written_out(
    document: Document, declared: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Return the unvalidated targets with their lists expanded, and the names made of each."""
    targets: dict[str, Any] = {}
    stacks: dict[str, list[str]] = {}
    for name, target in declared.items():
        if not isinstance(target, dict):
            targets[name] = target
            continue
        for stack_suffix, stack_place, in_stack in _by_environment(document, name, target):
            for node_suffix, node_place, variant in _by_node(document, name, in_stack):
                if (expanded := name + stack_suffix + node_suffix) != name:
                    if expanded in declared or expanded in targets:
                        why = (
                            f"this makes the target `{expanded}`, and another target has that name"
                        )
                        raise document.problem(
                            node_place or stack_place, f"{why}; rename one of them"
                        )
                    stacks.setdefault(name, []).append(expanded)
                    document.aliases["targets", expanded] = "targets", name
                if stack_place:
                    document.aliases["targets", expanded, "environment"] = stack_place
                targets[expanded] = variant
    return targets, stacks


def _by_environment(document: Document, name: str, target: dict[str, Any]) -> Iterator[_Variant]:
    if not isinstance(environments := target.get("environment"), list):
        yield "", (), target
        return
    place = "targets", name, "environment"
    if not environments:
        raise document.problem(place, "must not be empty")
    for index, environment in enumerate(environments):
        if not isinstance(environment, str) or not environment:
            raise document.problem((*place, index), "expected the name of an environment here")
        if environment in environments[:index]:
            raise document.problem((*place, index), f"`{environment}` is listed twice")
        variant = target | {"environment": environment}
        if environment == "host" and len(environments) > 1:
            variant.pop("runtime", None)  # it is meant for the pinned environments
        yield f"-{environment}", (*place, index), variant


def _by_node(document: Document, name: str, target: dict[str, Any]) -> Iterator[_Variant]:
    slurm, place = target.get("slurm"), ("targets", name, "slurm", "node")
    if not isinstance(slurm, dict) or not isinstance(listed := slurm.get("node"), str | list):
        yield "", (), target
        return
    try:
        nodes = nodes_in(listed if isinstance(listed, str) else ",".join(map(str, listed)))
    except ValueError as error:
        raise document.problem(place, str(error)) from None
    for node in dict.fromkeys(nodes):
        yield f"-{node}" * (node != listed), place, target | {"slurm": slurm | {"node": node}}
