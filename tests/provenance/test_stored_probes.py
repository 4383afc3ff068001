import json

import pytest

from provenbench.model.errors import Problem
from provenbench.provenance.probe import probe_target, store_probe, stored_probe


@pytest.fixture(scope="module")
def probed(module_study):
    study = module_study.configure().load()
    return study, probe_target(study, "cpu").model_dump_json()


def stored_after(probed, edit):
    study, text = probed
    content = json.loads(text)
    edit(content["facts"])
    study.results.probe("cpu").parent.mkdir(parents=True, exist_ok=True)
    study.results.probe("cpu").write_text(json.dumps(content))
    return content, stored_probe(study, "cpu")


def test_facts_that_this_release_does_not_know_are_kept(probed):
    content, probe = stored_after(probed, lambda facts: facts["machine"]["cpu"].update(later=1))
    study, _ = probed
    store_probe(study, "cpu", probe)
    assert json.loads(study.results.probe("cpu").read_text()) == content


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda facts: facts.update(machine=3), "facts.machine"),
        (lambda facts: facts["machine"].update(cpu=None), "machine.cpu has no"),
        (lambda facts: facts["machine"]["cpu"].pop("model"), "machine.cpu has no `model`"),
        (lambda facts: facts.update(device={}), "device has no"),
    ],
)
def test_damaged_probe_is_a_message(probed, edit, said):
    with pytest.raises(Problem, match=f"cpu.json: damaged .*{said}.*; delete it"):
        stored_after(probed, edit)
