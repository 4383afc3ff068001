"""Reads the versioned JSON files that provenbench writes."""

import json
from typing import Annotated, Any, TypeVar, is_typeddict

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, ValidationError

from provenbench.model.errors import Problem


class NewerFormat(Problem):
    """The file was written by a later release, in a format that this one cannot read."""


class Stored(BaseModel):
    """The base of every model that is written to a file."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)


S = TypeVar("S", bound=Stored)
T = TypeVar("T")

AsDict = Annotated[T, GetPydanticSchema(lambda _, handler: handler(dict[str, object]))]
"""Marks a TypedDict field that is read as a plain dict, so that every key and value is kept.

pydantic would drop unknown keys, and on Python 3.11 it refuses the standard library's TypedDict.
"""


def require_keys(kind: Any, value: object, place: str) -> None:
    """Raise ValueError unless `value` has the required keys of a TypedDict and its nested ones."""
    for key in sorted(kind.__required_keys__):
        if not isinstance(value, dict) or key not in value:
            raise ValueError(f"{place} has no `{key}`")
        if is_typeddict(inner := kind.__annotations__[key]):
            require_keys(inner, value[key], f"{place}.{key}")


def parse(model: type[S], data: bytes, name: object, remedy: str) -> S:
    """Parse a stored JSON file as `model`. If it is damaged, the error ends with `remedy`."""
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        for detail in error.errors():
            if detail["loc"] == ("format",):
                raise NewerFormat(
                    f"{name}: its format is {json.dumps(detail['input'])[:20]}, and this release "
                    f"reads up to {model.model_fields['format'].default}; upgrade provenbench"
                ) from None
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        cause = f"{where}: {first['msg']}" if where else first["msg"]
        raise Problem(f"{name}: damaged ({cause}); {remedy}") from None
