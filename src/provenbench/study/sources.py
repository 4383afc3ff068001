"""Finds a Python workload's class, its axes and their defaults without running its code.

The workload's imports may exist only in the target's environment, so its file is parsed instead.
"""

import ast
import contextlib
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from provenbench.files.shipped import PACKAGE
from provenbench.model.axes import (
    BACKWARD,
    FORWARD,
    PASS_AXIS,
    READERS,
    Axis,
    Value,
    as_typed,
    one_of,
)
from provenbench.model.errors import suggest
from provenbench.model.workload import Stateful, Workload
from provenbench.workloads import SHIPPED, Declaration, declaration_of, folder_of

_NO_DECLARATION = Declaration({})
_REQUIRED_METHODS = {  # by whether the workload is stateful
    False: {"inputs", "reference", "run"},
    True: {"length", "start", "advance", "state", "reference_step"},
}


@dataclass
class Source:
    """What parsing can tell about a Python workload's class."""

    locator: dict[str, str] = field(default_factory=dict)
    """What the worker loads: `class`, and either `module` or `file`."""
    axes: dict[str, Axis] = field(default_factory=dict)
    defaults: dict[str, Value] = field(default_factory=dict)
    """The defaults that a user's class and its mixins set, even those that are not literals."""
    open: bool = False
    """Whether the class has a base that could not be read, and so may have more axes."""
    paths: list[Path] = field(default_factory=list)
    methods: set[str] = field(default_factory=set)
    stateful: bool = False
    declaration: Declaration = _NO_DECLARATION
    """The declaration of the shipped workload that the class is, or derives from."""


def find_source(uses: str, study: Path) -> Source:
    """Find the workload that `uses` names. Raise ValueError with a message for the user."""
    if uses in SHIPPED:
        return _shipped(uses)
    file, _, class_name = uses.partition(".py:")
    if class_name:
        file += ".py"
    path = study / file
    if not file.endswith(".py") or not path.is_file():
        study_files = [*study.glob("*.py"), *study.glob("workloads/*.py")]
        known = [*SHIPPED, *(str(path.relative_to(study)) for path in study_files)]
        raise ValueError(f"no such workload or Python file `{uses}`; {suggest(uses, known)}")

    module = _Module(path, study)
    described = {name: module.describe(name, 0) for name in module.classes}
    classes = {name: source for name, (source, is_workload) in described.items() if is_workload}
    certain = {name: source for name, source in classes.items() if not source.open} or classes
    bases = {ast.unparse(base) for name in certain for base in module.classes[name].bases}
    leaves = [name for name in certain if name not in bases]
    if class_name and class_name not in classes:
        hint = suggest(class_name, classes)
        raise ValueError(f"{file} has no workload class `{class_name}`; {hint}")
    if not class_name and not leaves:
        raise ValueError(f"{file} has no class that derives from `provenbench.Workload`")
    if not class_name and len(leaves) > 1:
        hint = f"name one, as `{file}:{leaves[0]}`"
        raise ValueError(f"{file} has several workloads ({', '.join(leaves)}); {hint}")
    name = class_name or leaves[0]
    source = classes[name]
    if not source.open and (missing := _REQUIRED_METHODS[source.stateful] - source.methods):
        raise ValueError(f"{file}: `{name}` has no method `{min(missing)}`")
    if not source.stateful and source.declaration is _NO_DECLARATION:
        source.axes[PASS_AXIS] = Axis(one_of(FORWARD, BACKWARD))
    source.locator = {"file": file, "class": name}
    source.paths.insert(0, path)
    return source


def _shipped(name: str) -> Source:
    declaration = declaration_of(name)
    parts = folder_of(name), *declaration.shared
    return Source(
        {"module": f"provenbench.workloads.{folder_of(name)}.workload", "class": SHIPPED[name]},
        dict(declaration.axes),
        paths=[PACKAGE / "workloads" / part for part in parts],
        methods=_REQUIRED_METHODS[False] | _REQUIRED_METHODS[True],
        declaration=declaration,
    )


class _Module:
    """A user's Python file, parsed."""

    def __init__(self, path: Path, study: Path) -> None:
        try:
            tree = ast.parse(path.read_bytes(), path.name)
        except SyntaxError as error:
            raise ValueError(f"{path.name}, line {error.lineno}: {error.msg}") from None
        self._folders = path.parent, study
        self.classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
        self._constants = constants_of(tree.body, self._imported_constants(tree))
        imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
        aliases = ((node.module or "", alias) for node in imports for alias in node.names)
        self._imported = {a.asname or a.name: (module, a.name) for module, a in aliases}

    def _imported_constants(self, tree: ast.Module) -> dict[str, Value]:
        """Return the constants imported from the study's modules, under their local names."""
        constants: dict[str, Value] = {}
        for node in tree.body:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                name = alias.asname or alias.name
                if isinstance(node, ast.Import):
                    exported = self._constants_in(alias.name)
                    constants |= {f"{name}.{n}": value for n, value in exported.items()}
                elif isinstance(node, ast.ImportFrom):
                    exported = self._constants_in(node.module or "")
                    if name == "*":
                        constants |= exported
                    elif alias.name in exported:
                        constants[name] = exported[alias.name]
        return constants

    def _constants_in(self, module: str) -> dict[str, Value]:
        for folder in self._folders:
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                text = (folder / f"{module.replace('.', '/')}.py").read_bytes()
                return constants_of(ast.parse(text).body, {})
        return {}

    def _as_base(self, name: str, depth: int) -> Source:
        # A mixin can bring axes and methods too, but does not make a workload.
        source, is_workload = self.describe(name, depth)
        return source if is_workload else Source(open=True, defaults=source.defaults)

    def describe(self, name: str, depth: int) -> tuple[Source, bool]:
        """Describe a class with all that it inherits, and tell whether it is a workload."""
        node = self.classes[name]
        merged, is_workload = Source(), False
        for base in reversed(node.bases):
            if inherited := self._base(ast.unparse(base), depth + 1):
                is_workload = True
                merged.axes |= inherited.axes
                merged.defaults |= inherited.defaults
                merged.open |= inherited.open
                merged.paths += inherited.paths
                merged.methods |= inherited.methods
                merged.stateful |= inherited.stateful
                if inherited.declaration is not _NO_DECLARATION:
                    merged.declaration = inherited.declaration
        for statement in node.body:
            _declare(statement, merged)
        constants = constants_of(node.body, self._constants)
        for axis, value in (pair for statement in node.body for pair in assignments(statement)):
            merged.defaults.pop(axis, None)
            if axis in merged.axes and (default := default_of(value, constants)) is not None:
                merged.defaults[axis] = default
        return merged, is_workload

    def _base(self, name: str, depth: int) -> Source | None:
        if name in self.classes and depth < 20:
            return self._as_base(name, depth)
        module, original = self._imported.get(name, name.rpartition(".")[::2])
        if original == "Workload":
            return Source()
        if (module, original) == ("provenbench", "Stateful"):
            return Source(stateful=True)
        for shipped, class_name in SHIPPED.items():
            if (module, original) == (f"provenbench.workloads.{shipped}.workload", class_name):
                return _shipped(shipped)
        for folder in self._folders:
            path = folder / f"{module.replace('.', '/')}.py"
            if path.is_file() and depth < 20:
                defining_module = _Module(path, self._folders[1])
                if original in defining_module.classes:
                    return defining_module._as_base(original, depth)
        return None if name == "object" else Source(open=True)


def _declare(statement: ast.stmt, source: Source) -> None:
    """Add the method or axis that a statement of a class's body defines."""
    annotation: ast.expr | None
    match statement:
        case ast.FunctionDef(name=name):
            source.methods.add(name)
            return
        case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=value):
            pass
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            annotation = None
        case _:
            for name, part in assignments(statement):
                _declare(ast.Assign([ast.Name(name)], part), source)
            return
    source.methods.add(name)
    if (
        name.startswith("_")
        or name in ("reference", "run", "tunable")
        or (source.stateful and name in vars(Stateful))
        or callable(vars(Workload).get(name))
    ):
        return
    default = None
    with contextlib.suppress(ValueError, TypeError):
        literal = ast.literal_eval(value) if value else None
        default = literal if isinstance(literal, str | int | float) else None
    inherited = source.axes.get(name)
    read = inherited.read if inherited else READERS.get(type(default).__name__, as_typed)
    source.axes[name] = Axis(_reader(annotation) or read, default)


def _reader(annotation: ast.expr | None) -> Callable[[str], Value] | None:
    match annotation:
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            return READERS.get(name)
        case ast.BinOp(left=left, right=ast.Constant(value=None)):
            return _reader(left)
        case ast.Subscript(value=kind, slice=choices) if ast.unparse(kind).endswith("Literal"):
            with contextlib.suppress(ValueError):
                values = ast.literal_eval(choices)
                return one_of(*(values if isinstance(values, tuple) else [values]))
    return None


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
                with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                    if _is_storable(result := _OPERATORS[type(op)](*operands)):
                        return result  # type: ignore[no-any-return]
    # Anything else stays text, with the constants that it uses: `max(BLOCK, 4) with BLOCK=8`.
    names = (ast.unparse(n) for n in ast.walk(node) if isinstance(n, ast.Name | ast.Attribute))
    known = {name: f"{name}={constants[name]}"[:1000] for name in names if name in constants}
    return " with ".join(filter(None, (ast.unparse(node), ", ".join(known.values()))))[:1000]


def _is_storable(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < _MAX_NUMBER)
