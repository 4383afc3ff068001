"""On a file system that keeps times in whole seconds."""

import hashlib
import os
import time
from pathlib import Path

import pytest

from provenbench.files.digests import path_digest
from provenbench.worker.supervision.command_cases import past_change_ns


@pytest.fixture
def file(tmp_path, monkeypatch):
    def stat(path, **options):
        exact = os.stat(path, **options)  # noqa: PTH116
        return os.stat_result(exact, {"st_ctime_ns": exact.st_ctime_ns // 10**9 * 10**9})

    monkeypatch.setattr(Path, "stat", stat)
    time.sleep(1.05 - time.time() % 1)  # so that a test's writes fall in one second
    (tmp_path / "file").write_text("one")
    return tmp_path / "file"


def test_quick_edit_of_the_same_size_changes_the_digest(file):
    assert path_digest(file) == hashlib.sha256(b"one").hexdigest()
    file.write_text("two")
    assert path_digest(file) == hashlib.sha256(b"two").hexdigest()


def test_output_that_is_written_again_at_once_does_not_look_left_over(file):
    before = past_change_ns(file)
    file.write_text("one")
    assert file.stat().st_ctime_ns > before
