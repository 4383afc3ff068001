"""What `provenbench run` was asked for.

It travels in a variable, because Snakemake's `--config` would change the types of names.
"""

import dataclasses
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass

VARIABLE = "PROVENBENCH_REQUEST"


@dataclass(frozen=True)
class Request:
    targets: Sequence[str] = ()
    workloads: Sequence[str] = ()
    force: bool = False
    label: str | None = None
    retry_failed: bool = False
    verbose: bool = False

    def selects(self, target: str, workload: str) -> bool:
        return target in (self.targets or [target]) and workload in (self.workloads or [workload])

    def encoded(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def current_request() -> Request:
    return Request(**json.loads(os.environ.get(VARIABLE, "{}")))
