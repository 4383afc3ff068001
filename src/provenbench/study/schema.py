"""The config's JSON Schema, for editors."""

import json
from typing import Any

from provenbench.study.config import Config

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_SCALAR = {"type": ["string", "number", "boolean"]}
_NAME = {"type": "string"}
_METRIC = {"anyOf": [{"$ref": "#/$defs/MetricRule"}, _NAME, {"type": "array", "items": _NAME}]}
# The short forms that a key accepts besides its model, by model and key.
_SHORT_FORMS: dict[tuple[str, str], object] = {
    ("Target", "environment"): {"type": "array", "items": _SCALAR, "minItems": 1},
    ("Slurm", "node"): {"type": "array", "items": _SCALAR, "minItems": 1},
    ("Protocol", "processes"): {"type": "integer", "minimum": 1},
    ("WorkloadEntry", "check"): {"const": "none"},
    ("WorkloadEntry", "metric"): _METRIC,
    ("WorkloadEntry", "metrics"): _METRIC,
}


def schema_text() -> str:
    """Return the JSON Schema, which allows the same short forms as the config reader."""
    schema = _widened(Config.model_json_schema())
    models = schema["$defs"]
    for (model, key), form in _SHORT_FORMS.items():
        models[model]["properties"][key] = {"anyOf": [models[model]["properties"][key], form]}
    models["Carried"] = {"anyOf": [models["Carried"], _SCALAR]}
    heading = {"$schema": _DIALECT, "title": "provenbench study"}
    return json.dumps(heading | schema, indent=1, ensure_ascii=False) + "\n"


def _widened(node: Any) -> Any:
    """Widen a schema to what people type: a number for a text, and one value for a list."""
    if isinstance(node, list):
        return list(map(_widened, node))
    if not isinstance(node, dict):
        return node
    node = {n: _widened(v) for n, v in node.items() if n != "title" or not isinstance(v, str)}
    match node.get("type"):
        case "string":
            return node | _SCALAR
        case "number" | "integer":  # YAML reads `1e-3` as text
            return {"anyOf": [node, {"type": "string", "pattern": r"^[-+]?[\d.]+[eE][-+]?\d+$"}]}
        case "array":
            return {"anyOf": [node, node["items"]]}
        case "object":
            return node | {"type": ["object", "null"]}
    return node
