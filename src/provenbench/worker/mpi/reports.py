"""Reads the reports of a process's ranks: what the ranks used, and whether they were one job."""

import json
import os
import re
from pathlib import Path

from provenbench.model.errors import MachineFault
from provenbench.model.stacks import Named
from provenbench.worker.mpi.rank import RankReport
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision.children import Finished

# Launchers and MPI libraries keep files in these places for the length of one run.
_OF_ONE_RUN = re.compile(r"^/dev/shm(/|$)|/(ompi|prte|prterun|pmix)\.[^/]*\d|/spmix_|/hydra_hwloc")
_SINGLETONS = re.compile(r"\d+ singletons will be started")  # Open MPI's warning


class RankReports:
    """The reports that the ranks of one process left in a folder."""

    def __init__(self, folder: Path, count: int) -> None:
        self._count = count
        # A listing over NFS may lack another node's newest files, so each is asked for by name.
        files = [*(folder / f"{rank}.json" for rank in range(count)), *folder.glob("*.json")]
        self._reports: dict[str, RankReport] = {
            file.stem: json.loads(file.read_text()) for file in files if file.exists()
        }

    def add_to(self, observer: Observer, done: Finished) -> None:
        """Give an observer what the ranks' observers saw, as if it had followed the ranks."""
        followed = [report["followed"] for report in self._reports.values()]
        for seen in followed:
            seen["accesses"] = [(a, name) for a, name in seen["accesses"] if _lasts(name)]
        observer.add_followed(followed)
        done.peak_memory_bytes = observer.peak_memory_bytes or None
        if len(followed) < self._count and not done.error:
            observer.note_gap("not every rank was observed")

    @property
    def first_error(self) -> tuple[str, str] | None:
        """The lowest rank that failed, and how."""
        return next(((n, r["error"]) for n, r in self._reports.items() if r["error"]), None)

    @property
    def libraries(self) -> Named:
        return {n: v for report in self._reports.values() for n, v in report["libraries"].items()}

    @property
    def least_cpus(self) -> int | None:
        return min((report["cpus"] for report in self._reports.values()), default=None)

    def require_same_code(self) -> None:
        """Raise MachineFault if two ranks ran different files of one name. A key holds only one."""
        first: dict[str, tuple[str, str]] = {}
        for rank, report in self._reports.items():
            for name, version in report["code"].items():
                if first.setdefault(name, (rank, version))[1] != version:
                    raise MachineFault(
                        f"the job's nodes differ (ranks {first[name][0]} and {rank} ran different "
                        f"copies of {name}), so nothing was stored; narrow its `constraint`"
                    )

    def are_one_job(self, done: Finished) -> bool | None:
        """Tell whether all ranks of a finished run joined one MPI job. None means unknown."""
        joined = [report["has_joined"] for report in self._reports.values()]
        if self._count == 1:
            return True
        if False in joined or _SINGLETONS.search(done.stderr + done.stdout):
            return False
        return True if joined == [True] * self._count else None


def _lasts(name: str) -> bool:
    return not _OF_ONE_RUN.search(name) or os.path.isfile(name)  # noqa: PTH113
