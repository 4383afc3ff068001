"""Reads the default values of a workload class from its source text, without running it."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from provenbench.model.axes import Value

_MAX_TEXT_LENGTH = 80
_MAX_NUMBER = 2**128
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda base, power: base ** min(power, 256),
    ast.LShift: lambda number, bits: number << min(bits, 256),
}


def default_of(node: ast.expr, constants: Mapping[str, Value]) -> Value | None:
    """Return a value such as `1 << 20` as a number, and one such as `np.float32` as its text.

    Return None for code, such as a kernel's source. Editing code gives a new version of the same
    case and not a new case, so that the two versions can be compared.
    """
    value = _evaluated(node, constants)
    longest = 1000 if isinstance(node, ast.Tuple | ast.List | ast.Dict) else _MAX_TEXT_LENGTH
    is_code = isinstance(value, str) and ("\n" in value or "\\n" in value or len(value) > longest)
    return None if is_code or isinstance(node, ast.Lambda) else value


def constants_of(statements: list[ast.stmt], outer: Mapping[str, Value]) -> dict[str, Value]:
    """Return the names that a module or a class's body assigns, added to those of `outer`."""
    constants = dict(outer)
    for name, node in (pair for statement in statements for pair in assignments(statement)):
        constants[name] = _evaluated(node, constants)
    return constants


def assignments(statement: ast.stmt) -> list[tuple[str, ast.expr]]:
    """Return each name that a statement assigns, with its expression."""
    match statement:
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            return [(name, value)]
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return [(name, value)]
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            parts = [ast.Assign([t], v) for t, v in zip(targets, values, strict=False)]
        case ast.Assign(targets=[_, _, *_] as targets, value=value):
            parts = [ast.Assign([target], value) for target in targets]
        case _:
            return []
    return [pair for part in parts for pair in assignments(part)]


def _evaluated(node: ast.expr, constants: Mapping[str, Value]) -> Value:
    match node:
        case ast.Constant(value=str() | int() | float() as value) if _is_storable(value):
            return value
        case ast.Name() | ast.Attribute() if (name := ast.unparse(node)) in constants:
            return constants[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _evaluated(ast.BinOp(ast.Constant(0), ast.Sub(), operand), constants)
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            return f"({', '.join(str(_evaluated(part, constants)) for part in parts)})"[:1000]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            operands = _evaluated(left, constants), _evaluated(right, constants)
            if not any(isinstance(operand, str) for operand in operands):
                try:
                    if _is_storable(result := _OPERATORS[type(op)](*operands)):
                        return result  # type: ignore[no-any-return]
                except (ArithmeticError, TypeError, ValueError):
                    pass
    # Anything else stays text, with the constants that it uses: `max(BLOCK, 4) with BLOCK=8`.
    names = (ast.unparse(n) for n in ast.walk(node) if isinstance(n, ast.Name | ast.Attribute))
    known = {name: f"{name}={constants[name]}"[:1000] for name in names if name in constants}
    return " with ".join(filter(None, (ast.unparse(node), ", ".join(known.values()))))[:1000]


def _is_storable(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < _MAX_NUMBER)
