import json

import pytest

from provenbench.model.errors import Problem
from provenbench.workloads.tuner_files import TunerFiles

FILE = {"kernel_family": "xgemm_1", "precision": "32", "device": "Card ", "best_time": "10.0"}
FILE |= {"best_parameters": "MWG=16 PRECISION=32"}
CASE = {"implementation": "clblast-tuned", "precision": "fp32"}


def test_fastest_file_of_each_kernel_counts(study):
    changes = [
        {},
        {"kernel_family": "xgemm_2", "best_time": "9.5", "best_parameters": "MWG=64"},
        {"kernel_family": "copy", "best_parameters": "COPY_VW=2"},
    ]
    files = TunerFiles([study.write(str(n), json.dumps(FILE | c)) for n, c in enumerate(changes)])
    assert files.parameters("Card", CASE) == {"Xgemm.MWG": 64, "Copy.COPY_VW": 2}
    assert files.parameters("Card", CASE | {"precision": "fp64"}) is None
    assert files.parameters("Card", CASE | {"implementation": "clblast"}) is None


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", *(json.dumps(FILE | {name: None}) for name in FILE)],
)
def test_other_files_are_a_message(study, text):
    with pytest.raises(Problem, match=r"bad\.json: not the JSON of a CLBlast tuner"):
        TunerFiles([study.write("bad.json", text)])
