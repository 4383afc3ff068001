"""Reads a problem of SOL-ExecBench or FlashInfer-Bench: a definition, and its workload lines."""

import ast
import operator
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, model_validator

from provenbench.model.errors import suggest
from provenbench.model.judging import InputSource, TensorSpec, TheirRule, WorkloadLine

DEFINITION, WORKLOADS = "definition.json", "workload.jsonl"
MOST_BYTES, _MOST_EXPONENT = 2**24, 64
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_Model = TypeVar("_Model", bound=BaseModel)


class _Axis(BaseModel):
    type: Literal["const", "var", "expr"]
    value: NonNegativeInt | None = None
    expression: str | None = None


class _Tensor(BaseModel):
    shape: list[str | int] | None
    dtype: str
    description: str | None = None


class _Definition(BaseModel):
    name: str
    op_type: str | None = None
    axes: dict[str, _Axis]
    inputs: dict[str, _Tensor]
    outputs: Annotated[dict[str, _Tensor], Field(min_length=1)]
    reference: str
    custom_inputs_entrypoint: str | None = None


class _Source(BaseModel):
    type: Literal["random", "scalar", "safetensors", "custom"] = "random"
    value: bool | int | float | None = None
    path: str | None = None
    tensor_key: str | None = None


class _Tolerance(BaseModel):
    """The defaults are SOL-ExecBench's."""

    max_atol: float = 1e-2
    max_rtol: float = 1e-2
    required_matched_ratio: float = 0.99
    max_error_cap: float | None = None
    allow_negative_inf: bool = False


class _Line(BaseModel):
    axes: dict[str, NonNegativeInt]
    inputs: dict[str, _Source] = {}
    uuid: str | None = None
    tolerance: _Tolerance | None = None
    is_flashinfer: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_trace(cls, given: Any) -> Any:
        """FlashInfer-Bench wraps each line in a trace."""
        is_trace = isinstance(given, dict) and isinstance(given.get("workload"), dict)
        return given["workload"] | {"is_flashinfer": True} if is_trace else given


def definition_at(path: Path) -> Path | None:
    """Return the definition that a path names: the file itself, or the one in a folder."""
    file = path / DEFINITION if path.is_dir() else path
    return file if file.suffix.lower() == ".json" and file.is_file() else None


def lines_of(file: Path) -> dict[str, WorkloadLine]:
    """Return a definition's workload lines, named by their axes. Raise ValueError for the user."""
    definition = _parsed(_Definition, _read(file), f"{file.name} is no definition")
    workloads, root = _workloads_of(Path(os.path.abspath(file)))  # noqa: PTH100
    lines: dict[str, WorkloadLine] = {}
    for number, text in enumerate(_read(workloads).splitlines(), 1):
        if text.strip():
            place = f"{workloads.name}, line {number}"
            line = _parsed(_Line, text, place)
            try:
                resolved = _resolved(definition, line, workloads, root)
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
            name = " ".join(f"{axis} {size}" for axis, size in line.axes.items()) or definition.name
            lines[f"{name} (line {number})" if name in lines else name] = resolved
    if not lines:
        raise ValueError(f"{workloads.name} has no workload line")
    return lines


def _workloads_of(definition: Path) -> tuple[Path, Path]:
    """Return the file with the workload lines, and the folder that their paths start from.

    FlashInfer-Bench keeps `definitions/X.json` and `workloads/X.jsonl` in one data set.
    """
    places = [(definition.with_name(WORKLOADS), definition.parent)]
    for folder in (folder for folder in definition.parents if folder.name == "definitions"):
        within = definition.relative_to(folder).with_suffix(".jsonl")
        places.insert(0, (folder.parent / "workloads" / within, folder.parent))
    if not (found := next((place for place in places if place[0].is_file()), None)):
        raise ValueError(f"{definition.name} has no workloads: there is no {places[0][0]}")
    return found


def _read(file: Path) -> str:
    if file.stat().st_size > MOST_BYTES:
        raise ValueError(f"{file.name} is past the limit of {MOST_BYTES >> 20} MiB")
    try:
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{file.name} is not in UTF-8") from None


def _parsed(model: type[_Model], text: str, place: str) -> _Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        key = f"`{'.'.join(map(str, fault['loc']))}`: " if fault["loc"] else ""
        is_cut = model is _Line and fault["type"] == "json_invalid"
        advice = "; each line must be a whole JSON object" if is_cut else ""
        raise ValueError(f"{place}: {key}{fault['msg']}{advice}") from None


def _resolved(definition: _Definition, line: _Line, file: Path, root: Path) -> WorkloadLine:
    for kind, given, known in (
        ("axis", line.axes, definition.axes),
        ("input", line.inputs, definition.inputs),
    ):
        for name in (name for name in given if name not in known):
            raise ValueError(f"the definition has no {kind} `{name}`; {suggest(name, known)}")
    axes = {name: a.value for name, a in definition.axes.items() if a.value is not None} | line.axes
    for name, axis in definition.axes.items():
        if axis.expression:
            axes[name] = _size(axis.expression, axes)
        elif name not in axes:
            raise ValueError(f"the axis `{name}` has no value")

    def specs(tensors: Mapping[str, _Tensor]) -> dict[str, TensorSpec]:
        return {
            name: TensorSpec(
                shape=None if tensor.shape is None else [_size(str(n), axes) for n in tensor.shape],
                dtype=tensor.dtype,
                description=tensor.description or "",
            )
            for name, tensor in tensors.items()
        }

    sources = {n: _source(n, line.inputs.get(n, _Source()), root) for n in definition.inputs}
    is_custom = any(source["type"] == "custom" for source in sources.values())
    if is_custom and not definition.custom_inputs_entrypoint:
        raise ValueError("an input is `custom`, and there is no `custom_inputs_entrypoint`")
    usual = _Tolerance(required_matched_ratio=1) if line.is_flashinfer else _Tolerance()
    return WorkloadLine(
        definition=definition.name,
        op_type=definition.op_type,
        reference=definition.reference,
        custom_inputs_entrypoint=definition.custom_inputs_entrypoint if is_custom else None,
        file=str(file),
        uuid=line.uuid,
        stated_axes=line.axes,
        axes=axes,
        inputs=specs(definition.inputs),
        outputs=specs(definition.outputs),
        sources=sources,
        is_flashinfer=line.is_flashinfer,
        rule=TheirRule(**(line.tolerance or usual).model_dump()),  # type: ignore[typeddict-item]
    )


def _source(name: str, given: _Source, root: Path) -> InputSource:
    source = InputSource(type=given.type)
    if given.type == "scalar":
        if given.value is None:
            raise ValueError(f"the scalar `{name}` has no `value`")
        source["value"] = given.value
    elif given.type == "safetensors":
        if not (given.path and given.tensor_key):
            raise ValueError(f"`{name}` needs a `path` and a `tensor_key`")
        source["path"], source["tensor_key"] = _data_file(given.path, root), given.tensor_key
    return source


def _data_file(path: str, root: Path) -> str:
    """Find a file of tensors. Its path may begin with folders above the problem's, or not."""
    parts = Path(path).parts
    if ".." in parts or Path(path).suffix != ".safetensors":
        raise ValueError(f"`{path}` is no `.safetensors` file within the problem's folder")
    parts = parts[Path(path).is_absolute() :]
    files = [root.joinpath(*parts[start:]) for start in range(len(parts))]
    return str(next(filter(Path.exists, files), files[0]))


def _size(expression: str, axes: Mapping[str, int]) -> int:
    """Work out an axis's name, a number, or arithmetic on those."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=name):
                if name not in axes:
                    raise ValueError(f"no such axis `{name}`; {suggest(name, axes)}")
                return axes[name]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return -value(operand) if isinstance(sign, ast.USub) else value(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                a, b = value(left), value(right)
                if not isinstance(op, ast.Pow) or (abs(b) <= _MOST_EXPONENT and abs(a) < 2**63):
                    return _OPERATORS[type(op)](a, b)
        raise ArithmeticError

    try:
        size = axes.get(expression, None)
        size = value(ast.parse(expression.strip(), mode="eval").body) if size is None else size
        if 0 <= size < 2**63 and size == int(size):
            return int(size)
    except (ArithmeticError, SyntaxError, TypeError, RecursionError):
        pass
    raise ValueError(f"`{expression[:80]}` is no size: a whole number, from axes and arithmetic")
