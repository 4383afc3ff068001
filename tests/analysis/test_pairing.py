"""What pairs, what enters a mean, and what a check lets through."""

import pytest
from invented import Inventor
from studies import SAXPY

from provenbench.analysis.compare.comparison import compare, objections
from provenbench.analysis.compare.selections import Selection
from provenbench.records.evidence import Entry


@pytest.fixture(scope="module")
def template(module_study):
    module_study.write("saxpy.py", SAXPY.replace("n: int = 1000", "n: int = 1000; block = 2 << 2"))
    module_study.configure().measure()
    (record,) = module_study.records()
    return record


def compared(made, **options):
    a, b = (Selection(t, [e for e in made.entries if e.target == t], []) for t in "ab")
    return compare(a, b, **options)


def test_a_default_is_part_of_the_case(template):
    assert template.implied == {"n": 1000, "block": 8}
    made = Inventor(template)
    made.add("a", "w", 10)
    made.add("b", "w", 5, more={"implied": {"n": 1000, "block": 16}})
    (item,) = compared(made)
    assert "block is 8 in A, 16 in B" in item.reason
    assert objections([item]) == ["1 could not be judged", "nothing could be compared"]
    assert compared(made, same_work=True)[0].outcome.verdict == "better"


@pytest.mark.parametrize(
    ("implied", "axes"),
    [({"n": 1000, "block": 8, "added": 1}, {}), ({"n": 1000}, {"block": 8})],
    ids=["a new axis", "the old default, stated"],
)
def test_equal_values_pair_however_they_were_given(template, implied, axes):
    made = Inventor(template)
    made.add("a", "w", 10)
    made.add("b", "w", 5, more={"implied": implied}, **axes)
    assert [item.outcome.verdict for item in compared(made)] == ["better"]


def test_an_edited_class_whose_defaults_were_not_stored(template):
    made = Inventor(template)
    made.add("a", "w", 10, more={"implied": None})
    made.add("b", "w", 5, more={"uses": template.uses | {"file:saxpy.py": "edited"}})
    assert "lacks its defaults" in compared(made)[0].reason


def test_what_a_machine_has_installed_keeps_no_pair_apart(template):
    made = Inventor(template)
    for target in "ab":
        uses = {f"{kind}:/{target}.py": "1" for kind in ("external", "installed", "listing")}
        uses["external:/opt/x.py"] = target
        made.add(target, "w", 10, more={"uses": template.uses | uses, "implied": None})
    (item,) = compared(made)
    assert (item.outcome.verdict, item.differs) == ("same", {"external /opt/x.py": ["a", "b"]})


def test_a_gpu_mean_leaves_out_what_ran_on_its_host(template):
    made = Inventor(template)
    for backend, ms in (("opencl", 1.0), ("numpy", 100.0)):
        provenance = template.provenance | {"device": {"type": "gpu"}, "backend": backend}
        device = template.device if backend == "numpy" else "A GPU"
        made.add("a", "w", [100.0] * 3, implementation=backend)
        more = {"provenance": provenance, "device": device}
        made.add("b", "w", [ms] * 3, more=more, implementation=backend)
    on_gpu, on_host = compared(made)
    assert (on_gpu.geometric_mean, on_host.geometric_mean) == (pytest.approx(0.01), None)
    assert "B ran on the CPU" in on_host.notes


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([0, 0], [5000, 5000], "worse"),
        ([0, 0], [10, 5000], "worse"),
        ([7, 7], [0, 0], "better"),
        ([0, 0], [0, 0], "same"),
        ([-10, -10.1, -9.9], [-5, -5.1, -4.9], "worse"),
        ([0, 3, 1], [2, 0, 4], "inconclusive"),
        ([0], [5], "incomparable"),
    ],
)
def test_figures_that_reach_zero(template, a, b, verdict):
    made = Inventor(template)
    made.add("a", "w", a)
    made.add("b", "w", b)
    assert [item.outcome.verdict for item in compared(made)] == [verdict]


def test_a_check_fails_on_a_rise_from_zero_and_on_other_work(template):
    made = Inventor(template)
    for target, allocations, flops in (("a", 0, 1), ("b", 50, 2)):
        made.add(target, "steady", 10)
        made.add(target, "allocates", [allocations] * 2)
        made.add(target, "grew", 10, about={"flops": flops})
    assert objections(compared(made)) == ["1 worse", "1 could not be judged"]


def test_a_measured_case_meets_its_import(template):
    made = Inventor(template)
    made.add("a", "w", 10, n=5)
    metric = template.metrics["time"].model_copy(update={"method": "as a table measures"})
    changes = {"conditions": {}, "implied": None, "metrics": {"time": metric}, "id": "0" * 16}
    made.entries.append(Entry(made.entries[0].record.model_copy(update=changes), "b", "historical"))
    (item,) = compared(made)
    assert item.reason.startswith("the timing method differs")
    assert "method" not in item.differs
