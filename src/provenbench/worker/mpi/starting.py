"""Runs a step of a workload that has `ranks`: the command on every rank, and other steps once."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from provenbench.model.events import RanksSeen, emit
from provenbench.model.job import Allocation, Ranks
from provenbench.model.measurement import Failure
from provenbench.worker.mpi import launchers, steps
from provenbench.worker.mpi.launchers import Started
from provenbench.worker.mpi.reports import RankReports
from provenbench.worker.observation.observer import Observer
from provenbench.worker.supervision import children
from provenbench.worker.supervision.children import Finished

Run = Callable[[Sequence[str], Mapping[str, str]], Finished]
"""Runs and times some words, with exactly these environment variables."""


class RankStarter:
    """Starts the ranks of one job's cases, on this machine or on the nodes of an allocation."""

    def __init__(self, allocation: Allocation | None, scratch: Path) -> None:
        self._allocation, self._scratch = allocation, scratch
        self._container = allocation["container"] if allocation else None
        self._mpi_versions: dict[str, str] = {}
        """What `mpiexec --version` prints, by PATH."""
        self.seen: dict[int, RanksSeen] = {}
        """What the observed process of each case showed."""

    def failure(self, case: int, ranks: Ranks) -> Failure | None:
        """Return the failure of a case whose ranks were seen to run each by itself."""
        if case not in self.seen or self.seen[case]["are_one_job"] is not False:
            return None
        remedy = "Build it with the `mpicc` that belongs to this environment's `mpiexec`"
        if self._allocation:
            remedy += ", or set `SLURM_MPI_TYPE` under `env` to the interface that its MPI uses"
        reason = (
            f"the command ran as {ranks['count']} separate copies, and not as the ranks of one "
            f"job: it is no MPI program, or one for another MPI. {remedy}"
        )
        return {"status": "wrong", "reason": reason}

    def run_ranks(
        self,
        case: int,
        ranks: Ranks,
        started: Started,
        folder: Path,
        run: Run,
        observer: Observer | None,
    ) -> Finished:
        """Run a program on every rank. `started` has the program's words and variables."""
        words, given = started
        launcher, variables = self._launcher(ranks, given, folder)
        if not observer:
            return self._ended(run([*launcher, *words], variables), is_observed=False)
        done, reports = self._observed((launcher, variables), words, ranks["count"], run, observer)
        reports.require_same_code()
        if self._allocation:
            emit({"event": "stack", "compilers": {}, "libraries": reports.libraries})
        else:
            observer.note_program("mpiexec", variables.get("PATH", os.defpath))
        if done.error and done.error[0] == "crashed" and (failed := reports.first_error):
            done.error = "crashed", f"on rank {failed[0]} {failed[1]}"
        # After a failure, a rank may only not have come far enough to join.
        if (are_one_job := reports.are_one_job(done)) or not done.error:
            self.seen[case] = {"are_one_job": are_one_job, "cpus": reports.least_cpus}
        return self._ended(done, is_observed=True)

    def run_in_container(
        self, started: Started, folder: Path, run: Run, observer: Observer | None
    ) -> Finished:
        """Run `prepare` or a check in a container like the ranks', from outside of any."""
        words, variables = started
        entry, outer = self.entering(variables, folder)
        if not observer:
            return run([*entry, *words], outer)
        done, reports = self._observed((entry, outer), words, 1, run, observer)
        if done.error and (failed := reports.first_error):
            done.error = done.error[0], failed[1]
        return done

    def entering(self, variables: Mapping[str, str], folder: Path) -> Started:
        """Start a program in a folder of the ranks' container, if the ranks have a container."""
        if not self._container:
            return [], dict(variables)
        inner = dict(variables)
        words = [*self._container["words"], f"--chdir={folder}"]
        # Apptainer takes every variable but HOME under a prefix, and adds to the PATH.
        words += [f"{name}={inner.pop(name)}" for name in ("HOME", "PATH")]
        prefixed = {f"APPTAINERENV_{name}": value for name, value in inner.items()}
        return words, self._container["outer_variables"] | prefixed

    def worker_words(self, *arguments: str) -> list[str]:
        """Return the command that runs a worker module where the ranks run."""
        if self._container:
            return [*self._container["worker"], *arguments]
        return children.worker_words(*arguments)

    def _launcher(self, ranks: Ranks, given: Mapping[str, str], folder: Path) -> Started:
        if not (allocation := self._allocation):
            return launchers.by_mpiexec(ranks, given)
        defaults = launchers.IN_SEPARATE_CONTAINERS if self._container else {}
        variables = defaults | launchers.rank_variables(ranks, given)
        srun = launchers.srun_words(allocation, ranks, variables, self._mpi_version(given, folder))
        entry, outer = self.entering(variables, folder)
        outer |= {name: value for name, value in variables.items() if name.startswith("SLURM_")}
        return [*srun, *entry], outer | allocation["variables"]

    def _mpi_version(self, variables: Mapping[str, str], folder: Path) -> str:
        if (path := variables.get("PATH", "")) not in self._mpi_versions:
            entry, outer = self.entering(variables, folder)
            self._mpi_versions[path] = ""
            with contextlib.suppress(OSError):  # with no `mpiexec`, Slurm's default holds
                words = [*entry, "mpiexec", "--version"]
                done = subprocess.run(words, env=outer, capture_output=True)
                self._mpi_versions[path] = done.stdout.decode(errors="replace")
        return self._mpi_versions[path]

    def _observed(
        self, launcher: Started, words: Sequence[str], count: int, run: Run, observer: Observer
    ) -> tuple[Finished, RankReports]:
        """Run a program with an observer in each rank, since no tracer reaches another node."""
        folder = Path(tempfile.mkdtemp(prefix="ranks-", dir=self._scratch))
        python, *module = self.worker_words("mpi.rank", str(folder), json.dumps(observer.temporary))
        flags = ["-E"]  # a PYTHONPATH or PYTHONHOME in `env` is only the program's
        of_target = self._container["variables"] if self._container else os.environ
        if bytecode := of_target.get("PYTHONPYCACHEPREFIX"):  # a pinned prefix must not be written
            flags.append(f"-Xpycache_prefix={bytecode}")
        done = run([*launcher[0], python, *flags, *module, *words], launcher[1])
        reports = RankReports(folder, count)
        reports.add_to(observer, done)
        shutil.rmtree(folder, ignore_errors=True)
        return done, reports

    def _ended(self, done: Finished, *, is_observed: bool) -> Finished:
        """Leave no rank behind, and drop the readings that describe `srun` and not the ranks."""
        if self._allocation:
            if done.error:
                steps.end_ranks(self._allocation)
            # The ranks are Slurm's children, and would count as other work on this node.
            done.lost = {}
            done.peak_memory_bytes = done.peak_memory_bytes if is_observed else None
        return done
