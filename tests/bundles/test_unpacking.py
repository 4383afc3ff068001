import errno

import pytest

from provenbench.bundles.reproducing import whole_or_nothing
from provenbench.model.errors import Problem


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def write(folder, *files, text="new"):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_files_join_those_that_are_there(tmp_path):
    write(tmp_path, "data/mine", ".gitignore", text="mine")
    with whole_or_nothing(tmp_path) as stage:
        write(stage, "data/theirs", ".gitignore", "top")
    assert names(tmp_path) == [".gitignore", "data", "data/mine", "data/theirs", "top"]
    assert (tmp_path / ".gitignore").read_text() == "mine"


def test_an_error_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="full"), whole_or_nothing(tmp_path / "a/b") as stage:
        write(stage, "data/one")
        raise OSError(errno.ENOSPC, "full")
    assert names(tmp_path) == []


@pytest.mark.parametrize("taken", ["file", "dangling link", "link to a folder"])
def test_a_name_that_is_taken_stops_everything(tmp_path, taken):
    folder = tmp_path / "study"
    write(tmp_path, "elsewhere/kept", "study/other")
    if taken == "file":
        write(folder, "z/file", text="mine")
    else:
        (folder / "z").symlink_to(tmp_path / ("elsewhere" if "folder" in taken else "absent"))
    before = names(tmp_path)
    with pytest.raises(Problem, match="exists already"), whole_or_nothing(folder) as stage:
        write(stage, "a", "z/file")
    assert names(tmp_path) == before


def test_what_a_killed_process_left_does_not_count_as_content(tmp_path):
    write(tmp_path, ".provenbench-unpacking-x/half")
    with whole_or_nothing(tmp_path, must_be_empty=True) as stage:
        write(stage, "whole")
    assert names(tmp_path) == ["whole"]
    with pytest.raises(Problem, match="not empty"), whole_or_nothing(tmp_path, must_be_empty=True):
        pass
