"""Hands a worker its job, in a scratch folder that lives as long as this process."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from provenbench.environments.runtimes.base import Launch
from provenbench.files.disk import scratch_folder
from provenbench.provenance.probe import Facts, wants_gpu
from provenbench.study.config import Target


@contextlib.contextmanager
def launch(
    module: str,
    job: Mapping[str, Any],
    root: Path,
    target: Target,
    facts: Facts,
    paths: Sequence[Path],
    writable: Sequence[Path] = (),
) -> Iterator[Launch]:
    """`paths` are what it reads, which may lie outside the study."""
    # A link out of the study needs its destination in the container too.
    places = [place for path in paths for place in (Path(os.path.normpath(path)), path.resolve())]
    readable = [root, *(p for p in places if not p.is_relative_to(root) and p.exists())]
    # The worker ends when this lock is released, however this process dies.
    with scratch_folder() as folder:
        file = folder / "job.json"
        file.write_text(json.dumps(job))
        words, allowance = [module, str(file)], facts.machine["allowance"]
        gpu = wants_gpu(target)
        yield Launch(words, folder, target.env, readable, gpu, allowance, writable)
