"""Reads the versioned JSON files that provenbench writes."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, ValidationError

from provenbench.model.errors import Problem


class NewerFormat(Problem):
    """A later release wrote the file."""


class Stored(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)


S = TypeVar("S", bound=Stored)
T = TypeVar("T")

AsDict = Annotated[T, GetPydanticSchema(lambda _, handler: handler(dict[str, Any]))]
"""Marks a TypedDict field that is read as a plain dict, so that every key and value is kept.

pydantic would drop unknown keys, and on Python 3.11 it refuses the standard library's TypedDict.
"""


def parse(model: type[S], data: bytes, name: object, remedy: str) -> S:
    """`model` has a field `format`, whose default is the version that this release writes."""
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
