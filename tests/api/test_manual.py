"""The first example of the README, and that of the page for kernel authors."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from studies import on_gpu


@pytest.mark.parametrize(
    ("page", "statuses"),
    [("README.md", "ok ok wrong"), on_gpu("docs/kernels.md", " ".join(["ok"] * 12))],
)
def test_example_runs(tmp_path, page, statuses):
    code = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / page).read_text(), re.S)[
        1
    ]
    (tmp_path / "example.py").write_text(code + "print(*table.status)\n")
    printed = subprocess.check_output([sys.executable, "example.py"], text=True, cwd=tmp_path)
    print(printed)
    assert printed.splitlines()[-1] == statuses and "× as fast as" in printed
