"""A change to the gate or the clock needs a decision about `worker.METHOD`."""

import ast
import hashlib

from provenbench import worker
from provenbench.files.shipped import PACKAGE

GATE_AND_CLOCK = (
    "worker/gate/*.py",
    "worker/timing/*.py",
    "worker/backends/*.py",
    "worker/judging/*.py",
    "worker/gradients/*.py",
    "worker/pytorch/*.py",
    "worker/mpi/*.py",
    "measure/suites/*.py",
    "worker/supervision/callgrind.py",
    "worker/supervision/children.py",  # times a command
    "worker/supervision/command_cases.py",
    "worker/supervision/counting.py",
    "worker/supervision/fork_server.py",
    "worker/supervision/observing.py",  # when a failure under observation is excused
    "worker/supervision/own_builds.py",
    "worker/supervision/process.py",
    "worker/supervision/python_cases.py",
    "worker/supervision/supervisor.py",
    "measure/executor.py",
    "measure/pace.py",
    "measure/stopping.py",  # the order of cases, and when to stop
    "worker/cgroups.py",
    "worker/discovery/cards.py",
    "model/disturbance.py",
    "model/medians.py",
    "measure/commands/checking.py",  # these are a command's gate
    "measure/commands/metrics.py",
    "measure/commands/references.py",
    "measure/commands/rapl.py",
    "workloads/pfm.py",
)


def code_of(node):
    """A syntax tree as plain lists, without docstrings.

    Unlike `ast.dump`, it is the same in every Python. Newer ones add fields that are empty for
    older syntax, and some put empty strings into f-strings.
    """
    match node:
        case ast.Expr(value=ast.Constant(value=str())):
            return None
        case ast.JoinedStr(values=parts):
            return ["f-string", code_of([p for p in parts if getattr(p, "value", None) != ""])]
        case ast.Constant(value=value):
            return ascii(value)
        case ast.AST():
            fields = [(name, code_of(value)) for name, value in sorted(ast.iter_fields(node))]
            return [type(node).__name__, *(field for field in fields if field[1])]
        case list():
            # A None is a `**` among a dict's keys, or an argument without a default.
            return [code for item in node if (code := code_of(item) if item else "none")]
    return node


def digest_of(*sources):
    code = [code_of(ast.parse(source)) for source in sources]
    return hashlib.sha256(ascii(code).encode()).hexdigest()[:16]


def test_method_was_decided_for_this_code():
    found = {pattern: sorted(PACKAGE.glob(pattern)) for pattern in GATE_AND_CLOCK}
    assert all(found.values()), "a file has moved; update GATE_AND_CLOCK"
    digest = digest_of(*(path.read_bytes() for paths in found.values() for path in paths))
    assert digest == worker.METHOD_DIGEST, (
        "The code of the gate or the clock has changed. If that could change any status or time, "
        f"raise METHOD to {worker.METHOD + 1}, which makes stored results historical. Either way, "
        f'set METHOD_DIGEST = "{digest}" in src/provenbench/worker/__init__.py, and say in the '
        "commit what you decided."
    )


def test_digest_follows_code_and_not_its_words():
    source = 'def bound(x, *, k=8):\n    return {**x, "why": f"{k * x:.3g} {x:{k}}é"} if x else 0\n'
    reworded = source.replace("\n", '\n    """Return it."""\n    # why\n\n', 1).replace(
        '"why"', "'why'"
    )
    # The literal shows that this Python gives the same digest as the others.
    assert digest_of(source) == digest_of(reworded) == "c56cab031d94338b"
    for old, new in (("8", "9"), ("k *", "k +"), (".3g", ".4g"), ("else 0", "else False")):
        assert digest_of(source.replace(old, new)) != digest_of(source)
