"""Commands that write outside `results` keep the user's files."""

import pytest

from provenbench.cli.sweeps import _HEADING, _require_own_folder
from provenbench.files import ownership
from provenbench.model.errors import Problem
from provenbench.study.request import write_scaffold


def test_lock_keeps_another_tools_lock_file(study):
    study.write("envs/mine.yaml", "conda: [zlib]\n")
    theirs = study.write("envs/mine.lock", "@EXPLICIT\n")
    assert "mine.lock was not written by provenbench" in study.command("lock", status=2).stderr
    assert theirs.read_text() == "@EXPLICIT\n"


@pytest.mark.parametrize(
    "words", [["init", "."], ["import", "theirs.csv"], ["time", "true", "--save", "."]]
)
def test_config_that_is_a_broken_link_is_kept(study, words):
    study.write("theirs.csv", "name,time_ms\nsort,2\n")
    (study.root / "config").mkdir()
    (study.root / "config/config.yaml").symlink_to("../unmounted.yaml")
    assert "config/config.yaml" in study.command(*words, status=2).stderr
    assert (study.root / "config/config.yaml").is_symlink()
    assert not (study.root / "unmounted.yaml").exists()


def test_scaffold_adds_only_what_is_missing(study):
    mine = [study.write(name, "mine\n") for name in ("Snakefile", ".gitignore")]
    write_scaffold(study.root)
    assert [path.read_text() for path in mine] == ["mine\n"] * 2
    assert (study.root / "profiles/default/config.yaml").exists()


def test_blas_takes_neither_another_workflow_nor_an_edited_study(study):
    study.write("Snakefile", "rule mine:\n")
    with pytest.raises(Problem, match=r"Snakefile was not written.*--output"):
        _require_own_folder(study.root)
    written = ownership.signed(f"{_HEADING}targets: {{}}\n", ownership.YAML_COMMENT)
    study.write("config/config.yaml", written)
    _require_own_folder(study.root)
    study.edit("config/config.yaml", "{}", "{gpu: {}}")
    with pytest.raises(Problem, match=r"config\.yaml was not written.*--output"):
        _require_own_folder(study.root)
