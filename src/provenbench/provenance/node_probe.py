"""Probes a target on one node of a job. `provenance.nodes` has `srun` start this on each node."""

import json
import os
import sys
from pathlib import Path

from provenbench.files.disk import slurm_node, write_whole
from provenbench.model.errors import Problem
from provenbench.provenance import key
from provenbench.provenance.nodes import NodeReport
from provenbench.provenance.probe import probe_this_machine
from provenbench.study.loading import load_study
from provenbench.study.request import Overrides


def report_of(root: Path, target: str, overrides: Overrides) -> NodeReport:
    report = NodeReport(name=str(slurm_node()), problem=None, facts=None, keyed={})
    try:
        study = load_study(root, overrides)
        probe = probe_this_machine(study, target)
    except (Problem, OSError) as error:
        return report | {"problem": str(error)}
    if not (probe.ready and (facts := probe.facts)):
        return report | {"problem": probe.problem or probe.absent}
    report["keyed"] = key.node_conditions(study, target, facts)
    return report | {"facts": {"machine": facts.machine, "device": facts.device}}


def main(root: str, target: str, overrides: str, folder: str) -> None:
    report = report_of(Path(root), target, Overrides(**json.loads(overrides)))
    write_whole(Path(folder, f"{os.environ['SLURM_PROCID']}.json"), json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
