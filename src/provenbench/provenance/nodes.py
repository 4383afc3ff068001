"""Probes every node of a Slurm job, and refuses nodes that differ in what the key holds."""

import contextlib
import dataclasses
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from provenbench.environments.user_variables import slurm_variables
from provenbench.files.disk import SCRATCH, locked
from provenbench.model.errors import MachineFault
from provenbench.model.facts import Node
from provenbench.study.loading import Study

_SWEEP_FOLDER = ".snakemake/provenbench/sweep"
_MOST_DIFFERENCES = 8


class NodeReport(TypedDict):
    """What one node found. The host name is only for messages, and is never stored."""

    name: str
    problem: str | None
    facts: Node | None
    keyed: dict[str, object]
    """The target's conditions and the versions of its software, as this node gives them."""


def srun() -> str:
    """Return the path of `srun`, which a pinned environment does not have on its PATH."""
    if not (path := shutil.which("srun")):
        raise MachineFault("`srun` is not on the PATH of the job, and `slurm.nodes` needs it")
    return path


@contextlib.contextmanager
def shared_scratch_folder(study: Path) -> Iterator[Path]:
    """Yield a locked temporary folder that every node sees. The next sweep removes any leftover."""
    (parent := study / _SWEEP_FOLDER).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=SCRATCH, dir=parent, ignore_cleanup_errors=True) as name,
        locked(Path(name)),
    ):
        yield Path(name)


def probe_nodes(study: Study, target: str) -> list[Node]:
    """Return the facts of each node of this job. Raise MachineFault unless the nodes are alike."""
    count = study.config.targets[target].nodes
    words = [srun(), f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"]
    words += ["--whole", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--quiet"]
    words += [sys.executable, "-P", "-m", "provenbench.provenance.node_probe", str(study.root)]
    words += [target, json.dumps(dataclasses.asdict(study.overrides))]
    variables = {n: v for n, v in os.environ.items() if not n.startswith(("SLURM_", "SRUN_"))}
    with shared_scratch_folder(study.root) as folder:  # `srun` would mix long lines of output
        done = subprocess.run(
            [*words, str(folder)],
            env=variables | slurm_variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        files = (folder / f"{index}.json" for index in range(count))
        reports: list[NodeReport] = [json.loads(f.read_text()) for f in files if f.exists()]
    if len(reports) != count:
        said = done.stderr.strip()[-1500:] or "it printed nothing"
        raise MachineFault(f"{target}: `srun` could not probe each of {count} nodes: {said}")
    return facts_of_alike(target, reports)


def facts_of_alike(target: str, reports: list[NodeReport]) -> list[Node]:
    """Return the facts of the reports, or raise MachineFault with what sets a node apart."""
    for report in reports:
        if report["problem"]:
            raise MachineFault(f"{target}: on node {report['name']}, {report['problem']}")
    first = reports[0]
    for other in reports[1:]:
        a, b = first["keyed"], other["keyed"]
        differences = [
            f"{name.replace(':', ' ', 1)} is {a.get(name)} on {first['name']} "
            f"and {b.get(name)} on {other['name']}"
            for name in a | b
            if a.get(name) != b.get(name)
        ]
        if differences:
            raise MachineFault(
                f"{target}: the job's nodes differ ({'; '.join(differences[:_MOST_DIFFERENCES])}), "
                "so nothing was stored; narrow its `constraint`"
            )
    return [report["facts"] for report in reports if report["facts"]]
