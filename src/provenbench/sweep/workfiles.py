"""The files, relative to the study, through which a sweep's jobs follow each other."""

import json
from collections.abc import Iterable
from pathlib import Path

from provenbench.files.digests import digest
from provenbench.files.disk import write_whole
from provenbench.model.errors import Problem

_FOLDER = ".snakemake/provenbench"
TRIGGER = f"{_FOLDER}/started"
"""Rewritten whenever Snakemake starts, so that a job with this input runs."""
EVIDENCE = f"{_FOLDER}/evidence.json"
TARGET_EVIDENCE = f"{_FOLDER}/evidence/{{target}}.json"
FIGURE_LIST = f"{_FOLDER}/figures.json"
CHART = f"{_FOLDER}/charts/{{figure}}.json"

RUNNING = Path(_FOLDER, "sweep")
"""What belongs to the latest sweep alone. The next one empties it."""
ENVIRONMENT_DONE = f"{RUNNING}/environment/{{target}}.done"
DATASET_DONE = f"{RUNNING}/dataset/{{dataset}}.done"
PROBE_DONE = f"{RUNNING}/probe/{{target}}.done"
MEASURE_DONE = f"{RUNNING}/measure/{{target}}/{{workload}}.done"
TUNE_DONE = f"{RUNNING}/tune.done"
CONCLUDE_DONE = f"{RUNNING}/conclude.done"
PROGRESS = RUNNING / "progress"
_PROBLEMS = RUNNING / "problems"


def note_problem(output: Path, problem: Problem) -> None:
    """Keep the problem that a job met, for the jobs that follow it and for the sweep's end."""
    write_whole(_PROBLEMS / digest(str(output)), json.dumps([str(problem), problem.exit_status]))


def problems(outputs: Iterable[Path] | None = None) -> dict[str, int]:
    """Return the message and exit status of each problem: of these jobs, or of the whole sweep."""
    own = (_PROBLEMS / digest(str(output)) for output in outputs or ())
    paths = sorted(_PROBLEMS.glob("[!.]*")) if outputs is None else filter(Path.exists, own)
    return dict(json.loads(path.read_text()) for path in paths)
