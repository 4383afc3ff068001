"""Finds a Python workload's class and axes without running it.

Its imports may exist only in its own environment, so its text is parsed, not imported.
"""

import ast
import contextlib
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from provenbench.files.digests import path_digest
from provenbench.files.shipped import PACKAGE
from provenbench.model.axes import READERS, Axis, Value, as_typed, one_of
from provenbench.model.errors import suggest
from provenbench.model.workload import Stateful, Workload
from provenbench.workloads import SHIPPED

_NEEDED = {
    False: {"inputs", "reference", "run"},
    True: {"length", "start", "advance", "state", "reference_step"},
}


@dataclass
class Source:
    locator: dict[str, str] = field(default_factory=dict)
    """`class`, and `module` or `file`: what the worker loads."""
    axes: dict[str, Axis] = field(default_factory=dict)
    open: bool = False
    """Whether it has a base class that could not be read, and so may have further axes."""
    paths: list[Path] = field(default_factory=list)
    methods: set[str] = field(default_factory=set)
    stateful: bool = False
    shipped: ModuleType | None = None
    """Its `axes` module. That may have `points`, `files_of`, `METRIC` and `DATA`."""

    def digests(self) -> list[str | None]:
        return [path_digest(path) for path in self.paths]


def find_source(uses: str, study: Path) -> Source:
    """Raises ValueError with a message for the user."""
    if uses in SHIPPED:
        return _shipped(uses)
    file, _, wanted = uses.partition(".py:")
    file += ".py" if wanted else ""
    path = study / file
    if not file.endswith(".py") or not path.is_file():
        own = [*study.glob("*.py"), *study.glob("workloads/*.py")]
        known = [*SHIPPED, *(str(other.relative_to(study)) for other in own)]
        raise ValueError(f"no such workload or Python file `{uses}`; {suggest(uses, known)}")

    module = _Module(path, study)
    found = {name: source for name in module.classes if (source := module.source(name))}
    certain = {name: source for name, source in found.items() if not source.open} or found
    bases = {ast.unparse(base) for name in certain for base in module.classes[name].bases}
    leaves = [name for name in certain if name not in bases]
    if wanted and wanted not in found:
        raise ValueError(f"{file} has no workload class `{wanted}`; {suggest(wanted, found)}")
    if not wanted and not leaves:
        raise ValueError(f"{file} has no class that derives from `provenbench.Workload`")
    if not wanted and len(leaves) > 1:
        raise ValueError(
            f"{file} has several workloads ({', '.join(leaves)}); name one, as `{file}:{leaves[0]}`"
        )
    name = wanted or leaves[0]
    source = found[name]
    if not source.open and (missing := _NEEDED[source.stateful] - source.methods):
        raise ValueError(f"{file}: `{name}` has no method `{min(missing)}`")
    source.locator = {"file": file, "class": name}
    source.paths.insert(0, path)
    return source


def _shipped(name: str) -> Source:
    package = f"provenbench.workloads.{name}"
    axes = importlib.import_module(f"{package}.axes")
    folders = [name, *getattr(axes, "SHARES", ())]
    return Source(
        {"module": f"{package}.workload", "class": SHIPPED[name]},
        dict(axes.AXES),
        paths=[PACKAGE / "workloads" / folder for folder in folders],
        methods=_NEEDED[False] | _NEEDED[True],
        shipped=axes,
    )


class _Module:
    def __init__(self, path: Path, study: Path) -> None:
        try:
            tree = ast.parse(path.read_bytes(), path.name)
        except SyntaxError as error:
            raise ValueError(f"{path.name}, line {error.lineno}: {error.msg}") from None
        self._folders = path.parent, study
        self.classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
        self._imported = {
            alias.asname or alias.name: (node.module or "", alias.name)
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }

    def source(self, name: str, depth: int = 0) -> Source | None:
        """None for a class that is certainly no workload."""
        node = self.classes[name]
        merged, is_workload = Source(), False
        for base in reversed(node.bases):
            inherited = self._base(ast.unparse(base), depth + 1)
            if inherited:
                is_workload = True
                merged.axes |= inherited.axes
                merged.open |= inherited.open
                merged.paths += inherited.paths
                merged.methods |= inherited.methods
                merged.stateful |= inherited.stateful
                merged.shipped = inherited.shipped or merged.shipped
        for statement in node.body:
            _declare(statement, merged)
        return merged if is_workload else None

    def _base(self, name: str, depth: int) -> Source | None:
        if name in self.classes and depth < 20:
            # A mixin can bring axes and methods too, but does not make a workload.
            return self.source(name, depth) or Source(open=True)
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
                other = _Module(path, self._folders[1])
                if original in other.classes:
                    return other.source(original, depth) or Source(open=True)
        return None if name == "object" else Source(open=True)


def _declare(statement: ast.stmt, source: Source) -> None:
    annotation: ast.expr | None
    match statement:
        case ast.FunctionDef(name=name):
            source.methods.add(name)
            return
        case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=value):
            pass
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            annotation = None
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            for target, part in zip(names, values, strict=False):
                _declare(ast.Assign([target], part), source)
            return
        case ast.Assign(targets=[_, _, *_] as targets, value=value):
            for target in targets:
                _declare(ast.Assign([target], value), source)
            return
        case _:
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
    read = _reader(annotation) or (inherited.read if inherited else _reader_like(default))
    source.axes[name] = Axis(read, default)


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


def _reader_like(default: Value | None) -> Callable[[str], Value]:
    return READERS.get(type(default).__name__, as_typed)
