"""Runs a copy of provenbench whose sources are edited, so that the product needs no switch."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from provenbench.files import shipped

Edit = tuple[str, str, str]
"""A file of the package, a text that occurs once in the file, and the text to put in its place."""

HELD_TO_80_PERCENT: Edit = (
    "worker/backends/opencl_clock.py",
    "        wall_ms = super().time(call)\n",
    "        def held():\n"
    "            end_ns = self._now_ns() + 1.25e6 * Clock.time(self, call)\n"
    "            while self._now_ns() < end_ns:\n"
    "                pass\n\n"
    "        wall_ms = super().time(held)\n",
)
"""Makes every timed launch on an OpenCL device take a quarter longer."""


def edited_copy(folder: Path, edits: Iterable[Edit]) -> dict[str, str]:
    """Copy the package into a folder, and return the variables under which Python imports it."""
    package = folder / "provenbench"
    shutil.copytree(shipped.PACKAGE, package, ignore=shutil.ignore_patterns("_shipped"))
    (package / "_shipped").symlink_to(shipped.ROOT)
    for name, old, new in edits:
        text = (package / name).read_text()
        if text.count(old) != 1:
            raise ValueError(f"{name} must hold this exactly once: {old}")
        (package / name).write_text(text.replace(old, new))
    path = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
    return {"PYTHONPATH": path}


def checkup(*options: object, variables: dict[str, str] | None = None) -> dict[str, Any]:
    """Run `provenbench checkup`, and return its JSON with the command's `exit_status`."""
    words = [sys.executable, "-P", "-m", "provenbench", "checkup", "--format", "json"]
    done = subprocess.run(
        [*words, *map(str, options)],
        env=os.environ | (variables or {}),
        capture_output=True,
        text=True,
    )
    if not done.stdout:
        raise RuntimeError(done.stderr)
    return {**json.loads(done.stdout), "exit_status": done.returncode}
