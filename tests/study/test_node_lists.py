import pytest
from studies import HOST

from provenbench.model.errors import Problem
from provenbench.sweep.cluster import resources_of


def targets(study, node, **more):
    return study.configure(targets={"fleet": HOST | {"slurm": {"node": node}} | more}).load().config


@pytest.mark.parametrize("typed", ["gpu[08-10],big", "gpu[08,09-10] big", ["gpu[08-10]", "big"]])
def test_a_list_of_nodes_makes_a_target_for_each(study, typed):
    config = targets(study, typed)
    assert config.expanded(["fleet"]) == ["fleet-gpu08", "fleet-gpu09", "fleet-gpu10", "fleet-big"]
    extra = resources_of(config.targets["fleet-gpu09"])["slurm_extra"]
    assert extra == "--exclusive --nodelist=gpu09"


def test_one_node_keeps_the_name_and_lists_multiply(study):
    assert list(targets(study, "big").targets) == ["fleet"]
    both = targets(study, "n[1-2]", environment=["pocl-6", "pocl-7"]).targets
    assert list(both) == [f"fleet-pocl-{v}-n{n}" for v in (6, 7) for n in (1, 2)]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("gpu[9-1]", "rising range"),
        ("gpu[1-4", "neither a node's name"),
        ("a;reboot", "neither a node's name"),
        ("n[1-999999999]", "past the limit"),
        ("r[1-200]n[1-200]", "past the limit"),
        (4, "for a count of nodes"),
        ([], "expected the name of a node"),
    ],
)
def test_a_bad_list_of_nodes_names_its_key(study, typed, message):
    with pytest.raises(Problem, match=rf"targets\.fleet\.slurm\.node: .*{message}"):
        targets(study, typed)
