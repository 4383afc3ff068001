"""What a sweep was asked to do. It reaches Snakemake and its jobs in an environment variable."""

import dataclasses
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass

from provenbench.study.overrides import NO_OVERRIDES, Overrides

VARIABLE = "PROVENBENCH_REQUEST"


@dataclass(frozen=True)
class Request:
    """The options of `provenbench run`, and those of Snakemake that mean the same."""

    targets: Sequence[str] = ()
    workloads: Sequence[str] = ()
    force: bool = False
    label: str | None = None
    retry_failed: bool = False
    verbose: bool = False
    overrides: Overrides = NO_OVERRIDES
    forced_outputs: Sequence[str] = ()
    """The outputs of the single jobs that Snakemake was told to run again."""
    outputs_only: bool = False
    """Update the tables, figures and report, and measure nothing. The caller holds the study."""

    def selects(self, target: str, workload: str) -> bool:
        return target in (self.targets or [target]) and workload in (self.workloads or [workload])

    def encoded(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def current_request() -> Request:
    fields = json.loads(os.environ.get(VARIABLE, "{}"))
    return Request(**fields | {"overrides": Overrides(**fields.get("overrides", {}))})
