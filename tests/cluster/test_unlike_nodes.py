"""What is asked of Slurm for several nodes, and what is refused. The reports here are invented."""

import pytest

from provenbench.environments.runtimes import runtime_of
from provenbench.model.errors import MachineFault, Problem
from provenbench.provenance.nodes import facts_of_alike


def report(name, kernel="6.1", problem=None):
    keyed = {"cpu": "EPYC", "kernel": kernel}
    return {"name": name, "problem": problem, "facts": {"machine": name}, "keyed": keyed}


def test_nodes_that_differ_are_refused_with_the_difference():
    assert facts_of_alike("t", [report("a"), report("b")]) == [{"machine": "a"}, {"machine": "b"}]
    with pytest.raises(MachineFault, match=r"\(kernel is 6.1 on a and 6.8 on c\), so nothing"):
        facts_of_alike("t", [report("a"), report("b"), report("c", "6.8")])
    with pytest.raises(MachineFault, match="on node b, no device matches"):
        facts_of_alike("t", [report("a"), report("b", problem="no device matches")])


def test_docker_is_refused_on_several_nodes(study):
    target = {"environment": "mpich", "runtime": "docker", "slurm": {"nodes": 2}}
    with pytest.raises(Problem, match=r"slurm\.nodes: .* set `runtime: apptainer` or `prefix`"):
        runtime_of(study.configure(targets={"t": target}).load(), "t")
