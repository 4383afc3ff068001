"""On a file system that keeps times in whole seconds. The clock moves only in `sleep`."""

import hashlib
import os
import time
from pathlib import Path

import pytest

from provenbench.files.digests import path_digest
from provenbench.worker.supervision.kept_files import past_change_ns


class CoarseFile:
    def __init__(self, path):
        self.path, self.now = path, 1_700_000_000.05
        self.write("one")

    def write(self, text):
        self.path.write_text(text)
        self.changed_ns = int(self.now) * 10**9

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def file(tmp_path, monkeypatch):
    def stat(path, **options):
        exact = os.stat(path, **options)  # noqa: PTH116
        return os.stat_result(exact, {"st_ctime_ns": file.changed_ns})

    file = CoarseFile(tmp_path / "file")
    monkeypatch.setattr(Path, "stat", stat)
    monkeypatch.setattr(time, "time", lambda: file.now)
    monkeypatch.setattr(time, "sleep", file.sleep)
    return file


def test_quick_edit_of_the_same_size_changes_the_digest(file):
    first_change_ns = file.changed_ns
    assert path_digest(file.path) == hashlib.sha256(b"one").hexdigest()
    file.write("two")
    assert file.changed_ns == first_change_ns
    assert path_digest(file.path) == hashlib.sha256(b"two").hexdigest()


def test_output_that_is_written_again_at_once_does_not_look_left_over(file):
    before = past_change_ns(file.path)
    file.write("one")
    assert file.changed_ns > before
