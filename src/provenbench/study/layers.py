"""Reads a study's config from `config/config.yaml`, `--configfile` and `--config`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from provenbench.files.layout import CONFIG, require_study
from provenbench.model.errors import Problem
from provenbench.study.document import Document
from provenbench.study.overrides import Overrides


def read_layers(root: Path, overrides: Overrides) -> tuple[Document, Any]:
    """Return the merged config as plain values, with a document that locates its mistakes.

    Later layers change earlier ones key by key, as in Snakemake. A file that has both `targets`
    and `workloads` is a whole config, so the layers before it are not read.
    """
    layers = list(_overriding_layers(root, overrides))
    whole = [
        index for index, (_, data) in enumerate(layers[: len(overrides.files)]) if _is_whole(data)
    ]
    if whole or (layers and (overrides.replace or not (root / CONFIG).exists())):
        (document, merged), *layers = layers[max(whole, default=0) :]
    else:
        require_study(root)
        document = Document(CONFIG)
        merged = document.plain(root / CONFIG)
    for layer, data in layers:
        merged = _merged(merged, data)
        document.overlays.append(layer)
    return document, merged


def _overriding_layers(
    root: Path, overrides: Overrides
) -> Iterator[tuple[Document, dict[str, Any]]]:
    def ours(data: dict[str, Any]) -> dict[str, Any]:
        return {key: data[key] for key in data if overrides.keys is None or key in overrides.keys}

    for file in overrides.files:
        document = Document(os.path.relpath(file, root))
        data = document.plain(Path(file)) or {}
        if not isinstance(data, dict):
            raise document.problem((), "expected keys and values here")
        yield document, ours(data)
    for assignment in overrides.values:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise Problem(f"--config: expected KEY=VALUE, found `{assignment}`")
        document = Document("--config", lines={(key,): 0})
        data = {key: document.parse(os.fsencode(value), (key,))}
        document.lines = dict.fromkeys(document.lines, 0)  # it has no line numbers
        yield document, ours(data)


def _is_whole(data: dict[str, Any]) -> bool:
    return "targets" in data and "workloads" in data


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
