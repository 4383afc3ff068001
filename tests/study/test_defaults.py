"""A class's defaults are read from its text, however they are written."""

import pytest

from provenbench.study.sources import find_source

WORKLOAD = """\
import sizes
from provenbench import Workload
from sizes import EDGE as IMPORTED
LOCAL = {0}
class W(Workload):
    block = {1}
    inputs = reference = run = None
"""


def default(folder, expression, number):
    (folder / "sizes.py").write_text(f"EDGE = {number}")
    (folder / "w.py").write_text(WORKLOAD.format(number, expression.replace("NUMBER", str(number))))
    return find_source("w.py", folder).defaults.get("block")


@pytest.mark.parametrize("expression", ["NUMBER", "LOCAL", "IMPORTED", "sizes.EDGE", "LOCAL * 1"])
def test_a_number_is_read_through_constants(tmp_path, expression):
    assert default(tmp_path, expression, 8) == 8


@pytest.mark.parametrize(
    "expression", ["max(LOCAL, 4)", "dict(x=sizes.EDGE)", "(IMPORTED, 2)", f"[{'1, ' * 40}NUMBER]"]
)
def test_another_value_gives_another_default(tmp_path, expression):
    assert default(tmp_path, expression, 8) != default(tmp_path, expression, 16)


def test_a_kernel_is_no_default(tmp_path):
    assert default(tmp_path, '"int a;\\nint b = NUMBER;"', 8) is None
