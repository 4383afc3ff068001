"""Which environment variables a comparison says differ, and how it shows them."""

import pytest

from provenbench.analysis.compare.differences import HIDDEN, differing
from provenbench.provenance.variables import withheld
from provenbench.report.text.context import described, facts_of

SHELL = {"EDITOR": withheld("vi", b"s1")}


def having(record, variables, **others):
    kept = {n: v for n, v in record.conditions.items() if not n.startswith("variable ")}
    added = {f"variable {name}": value for name, value in variables.items()}
    return record.model_copy(update={"conditions": kept | added | others})


@pytest.mark.parametrize(
    ("a", "b", "shown"),
    [
        ({"X": "2"}, {"X": "4"}, ["2", "4"]),
        ({}, {"X": "4"}, [None, "4"]),
        ({"X": withheld(1, b"s1")}, {"X": withheld(2, b"s1")}, [HIDDEN, HIDDEN]),
        ({"X": "sha256:01"}, {"X": "sha256:02"}, [HIDDEN, HIDDEN]),
        (SHELL, SHELL | {"X": withheld(2, b"s1")}, [None, HIDDEN]),
        ({"X": withheld(1, b"s1")}, {"X": withheld(1, b"s1")}, None),
        ({"X": withheld(1, b"s1")}, {"X": withheld(2, b"s2")}, None),
        ({"X": "sha256:01"}, {"X": withheld(2, b"s1")}, None),
        ({"X": withheld(1, b"s1")}, {"X": "4"}, None),
        ({}, {"X": withheld(2, b"s1")}, None),
    ],
)
def test_a_variable_differs_only_where_that_is_known(real_record, a, b, shown):
    found = differing(having(real_record, a), having(real_record, b))
    assert found == ({"variable X": shown} if shown else {})


def test_many_hidden_variables_take_one_line_and_no_digest_is_shown(real_record):
    def record(value, threads, kernel):
        shell = {f"V{number:02}": withheld(value, b"s1") for number in range(40)}
        return having(real_record, shell | {"OMP_NUM_THREADS": threads}, kernel=kernel)

    a, b = record("0a", "1", "6.1"), record("0b", "8", "6.8")
    assert described([differing(a, b)] * 3) == [
        "kernel 6.1 → 6.8",
        "variable OMP_NUM_THREADS 1 → 8",
        "variables V00, V01, V02, V03, V04 and 35 more",
    ]
    assert facts_of(a)["Variables"] == "OMP_NUM_THREADS=1, and 40 variables with hidden values"


def test_another_fact_that_a_bundle_withholds_is_named_without_its_digest(real_record):
    a, b = (having(real_record, {}, check=f"hmac:00ff:{digit * 16}") for digit in "12")
    assert described([differing(a, b)]) == [f"check {HIDDEN}"]


def test_long_lists_of_compiler_flags_are_cut_to_what_differs(real_record):
    def built_with(*flags):
        calls = [" ".join([*flags, f"-DFILE={number}"]) for number in range(40)]
        compiler = {"name": "cc", "version": "cc 1.0", "flags": calls}
        return real_record.model_copy(update={"about": {"build": {"compilers": [compiler]}}})

    found = differing(built_with("-Wall", "-O2"), built_with("-Wall", "-O3", "-g"))
    assert found == {"build flags": ["… -O2", "… -O3 -g"]}


def test_uses_that_a_bundle_withholds_are_no_difference(real_record):
    here = real_record.model_copy(update={"uses": {"program:sh": "/bin/sh", "file:a": "1"}})
    published = {"external:withheld": f"hmac:0000:{'1' * 16}", "file:a": "2"}
    assert differing(here, here.model_copy(update={"uses": published})) == {"file a": ["1", "2"]}
