"""The config's JSON Schema. It allows the short forms that the reader takes."""

import json
from typing import Any

from provenbench.study.config import Config

_SCALAR = {"type": ["string", "number", "boolean"]}
_NAME = {"type": "string"}
_METRIC = {"anyOf": [{"$ref": "#/$defs/MetricRule"}, _NAME, {"type": "array", "items": _NAME}]}
# The other forms of a key, beside its model's own.
_SHORT_FORMS: dict[tuple[str, str], Any] = {
    ("Protocol", "processes"): {"type": "integer", "minimum": 1},
    ("WorkloadEntry", "check"): {"const": "none"},
    ("WorkloadEntry", "metric"): _METRIC,
    ("WorkloadEntry", "metrics"): _METRIC,
}


def schema_text() -> str:
    schema = _as_typed(Config.model_json_schema())
    models = schema["$defs"]
    for (model, key), form in _SHORT_FORMS.items():
        models[model]["properties"][key] = {"anyOf": [models[model]["properties"][key], form]}
    models["Carried"] = {"anyOf": [models["Carried"], _SCALAR]}
    heading = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "provenbench study",
    }
    return json.dumps(heading | schema, indent=1, ensure_ascii=False) + "\n"


def _as_typed(node: Any) -> Any:
    """Widen a schema to what people type: a number for a text, and one value for a list."""
    if isinstance(node, list):
        return list(map(_as_typed, node))
    if not isinstance(node, dict):
        return node
    node = {n: _as_typed(v) for n, v in node.items() if n != "title" or not isinstance(v, str)}
    match node.get("type"):
        case "string":
            return node | _SCALAR
        case "number" | "integer":  # and `1e-3` for text
            return {"anyOf": [node, {"type": "string", "pattern": r"^[-+]?[\d.]+[eE][-+]?\d+$"}]}
        case "array":
            return {"anyOf": [node, node["items"]]}
        case "object":
            return node | {"type": ["object", "null"]}
    return node
