"""Reads the files of problems and candidates, and replaces their constants."""

import ast
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path

_REQUIRED = ("Model", "get_inputs", "get_init_inputs")
MOST_BYTES = 2**22


class SourceFile:
    """A parsed Python file. Its methods raise ValueError with a message for the user."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise ValueError(f"there is no {path.name}")
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"{path.name} is past the limit of {MOST_BYTES >> 20} MiB")
        try:
            self.tree = ast.parse(path.read_bytes(), str(path))
        except SyntaxError as error:
            raise ValueError(f"{path.name}, line {error.lineno or 1}: {error.msg}") from None
        except (RecursionError, MemoryError):
            raise ValueError(f"{path.name} is nested too deeply") from None
        self.constants = {name: line for line in self.tree.body for name in _assigned(line)}
        """The last statement that assigns each module-level name."""

    def lacking(self) -> list[str]:
        """List what a problem has, and this file does not."""
        kinds = ast.ClassDef | ast.FunctionDef | ast.alias
        nodes = (node for node in ast.walk(self.tree) if isinstance(node, kinds))
        names = {getattr(node, "asname", None) or node.name for node in nodes} | {*self.constants}
        return [name for name in _REQUIRED if name not in names]

    def values(self, settings: Mapping[str, str]) -> dict[str, object]:
        """Parse the settings that name this file's constants, sorted for a stable digest."""
        values: dict[str, object] = {}
        for name in sorted(settings.keys() & self.constants.keys()):
            text = settings[name]
            old = getattr(getattr(self.constants[name], "value", None), "value", None)
            values[name] = text if isinstance(old, str) else _literal(name, text)
        return values

    def run(self, values: Mapping[str, object], known: Mapping[str, object]) -> types.ModuleType:
        """Run the file as a module that starts with the `known` names, and has new `values`."""
        module = types.ModuleType(f"provenbench_judged_{len(sys.modules)}")
        vars(module).update({name: v for name, v in known.items() if not name.startswith("__")})
        module.__file__, sys.modules[module.__name__] = str(self.path), module
        sys.path.append(str(self.path.parent))
        body: list[ast.stmt] = []
        for statement in self.tree.body:
            body.append(statement)
            for name in values.keys() & set(_assigned(statement)):
                body += ast.parse(f"{name} = {values[name]!r}").body
        exec(compile(ast.Module(body, []), self.path, "exec", dont_inherit=True), vars(module))
        return module

    def repeats(self, problem: "SourceFile", name: str) -> bool:
        """Tell whether this file defines a constant just as the problem does."""
        statement = self.constants.get(name)
        return statement is not None and ast.dump(statement) == ast.dump(problem.constants[name])


def _assigned(statement: ast.stmt) -> Iterator[str]:
    targets: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AnnAssign):
        targets = [statement.target]
    for node in (node for target in targets for node in ast.walk(target)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _literal(name: str, text: str) -> object:
    text = text.strip()
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError(
            f"`{name}`: `{text[:80]}` is no plain value, such as 16, 0.5 or (3, 3)"
        ) from None
