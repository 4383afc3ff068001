"""`--configfile` and `--config` over a study's config."""

import pytest

from provenbench.model.errors import Problem
from provenbench.study.loading import load_study
from provenbench.study.request import Overrides


def test_partial_file_and_values_are_merged_key_by_key(study):
    partial = study.configure().write("partial.yaml", "protocol: {noise: 0.5, timeout: 7}")
    values = ["protocol={timeout: 9}", "publication={title: 3.10}"]
    loaded = load_study(study.root, Overrides([str(partial)], values))
    protocol = loaded.workloads["saxpy"].protocol
    assert [protocol[name] for name in ("seconds", "noise", "timeout")] == [0.01, 0.5, 9]
    assert loaded.title == "3.10"


def test_whole_file_inherits_nothing(study):
    whole = study.configure().write(
        "whole.yaml", "targets: {t: {}}\nworkloads: {w: {uses: saxpy.py}}"
    )
    loaded = load_study(study.root, Overrides([str(whole)]))
    assert (list(loaded.config.targets), list(loaded.workloads)) == (["t"], ["w"])
    assert loaded.workloads["w"].protocol["seconds"] == 0.2


@pytest.mark.parametrize(
    ("text", "value", "message"),
    [
        ("\nprotocol: {noise: x}", "imports=[]", r"^more.yaml: protocol.noise: .* \(line 2\)$"),
        ("{}", "protocol={noise: x}", r"^--config: protocol.noise: .*found `x`$"),
        ("{}", "protocol", r"^--config: expected KEY=VALUE"),
        ("{}", "protocol={noise", r"^--config: not valid YAML"),
        ("[1]", "imports=[]", r"^more.yaml: expected keys and values"),
    ],
)
def test_mistake_names_its_layer(study, text, value, message):
    more = study.configure().write("more.yaml", text)
    with pytest.raises(Problem, match=message):
        load_study(study.root, Overrides([str(more)], [value]))
