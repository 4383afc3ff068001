"""The axes of `onednn`. A harness stands for a list of problems."""

from provenbench.model.axes import Axis, one_of
from provenbench.workloads import Declaration, Point
from provenbench.workloads.onednn.problems import HARNESSES

_PROBLEMS = dict.fromkeys(name for problems in HARNESSES.values() for name in problems)
AXES = {
    "harness": Axis(one_of(*HARNESSES), "ip-1d"),
    "problem": Axis(one_of(*_PROBLEMS)),
    "precision": Axis(one_of("fp32", "u8s8f32", "bf16", f32="fp32", bf16bf16bf16="bf16"), "fp32"),
}


def points(stated: Point) -> list[Point]:
    """Expand a harness into its problems. With no harness, take the first that has the problem."""
    problem = stated.get("problem")
    first = next(name for name, problems in HARNESSES.items() if problem in (None, *problems))
    harness = str(stated.get("harness", first))
    names = [name for name in HARNESSES[harness] if problem in (None, name)]
    return [{"harness": harness, "problem": name} | stated for name in names]


DECLARATION = Declaration(AXES, points, shared=("arrays.py",))
