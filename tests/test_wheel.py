"""The product outside its checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from studies import QUICK

from provenbench.files import shipped

pytestmark = pytest.mark.system


def test_example_runs_from_a_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, shipped.ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if "/results/" in name]
        for path in shipped.ROOT.glob("envs/*"):
            assert f"provenbench/_shipped/envs/{path.name}" in archive.namelist()
        archive.extractall(tmp_path / "site")
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site")}

    def python(*words, cwd=tmp_path):
        return subprocess.check_output([sys.executable, *words], cwd=cwd, env=variables, text=True)

    assert str(tmp_path) in python("-c", "import provenbench; print(provenbench.SNAKEFILE)")
    python("-m", "provenbench", "init", "mine", "--example", "own-kernel")
    study = tmp_path / "mine"
    with (study / "config/config.yaml").open("a") as config:
        config.write("  gemm: {uses: gemm, axes: {shape: 9x9x9}}\n")
        config.write(f"protocol: {json.dumps(QUICK)}\n")
    python("-m", "snakemake", "--cores", "2", cwd=study)
    rows = json.loads(python("-m", "provenbench", "results", "--format", "json", cwd=study))
    assert [row["status"] for row in rows] == ["ok"] * 3
    assert (study / "results/figures/blur.png").exists()

    python("-m", "provenbench", "bundle", "--output", "../mine.zip", cwd=study)
    compared = python("-m", "provenbench", "reproduce", "mine.zip", "again", "--yes")
    assert "geometric mean" in compared and "over 3 cases" in compared


def test_revision_is_unpacked_by_debians_own_python(tmp_path, git):
    """Debian 12's is the oldest that is supported."""
    (tmp_path / "main.c").write_text("int main;")
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(tmp_path, *words)
    code = (
        "from provenbench.study.revisions import Path, copy_source\n"
        "copy_source(Path.cwd(), '.', 'HEAD', Path('copy'))"
    )
    path = f"{shipped.PACKAGE.parent}:{sysconfig.get_path('purelib')}"
    variables = os.environ | {"PYTHONPATH": path}
    subprocess.run(["/usr/bin/python3", "-B", "-c", code], cwd=tmp_path, env=variables, check=True)
    assert (tmp_path / "copy/main.c").read_text() == "int main;"
