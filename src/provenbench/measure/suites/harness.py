"""What provenbench must know about a benchmark library: how to list, select and read."""

import abc
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from provenbench.formats.result import ImportedResult
from provenbench.model.measurement import Failure
from provenbench.model.suites import Invocation
from provenbench.study.config import WorkloadEntry


class Output(NamedTuple):
    """What a process of a suite left, after it exited with 0."""

    stdout: str
    files: dict[str, bytes]
    """The JSON files in the folder `{report}`, by their paths within that folder."""

    @classmethod
    def read(cls, stdout: Path, report: Path) -> "Output":
        paths = (path for path in report.rglob("*.json") if path.is_file())
        files = {str(path.relative_to(report)): path.read_bytes() for path in paths}
        return cls(stdout.read_text("utf-8", "replace"), files)

    def file(self, name: str) -> bytes:
        if name not in self.files:
            raise ValueError("it wrote no report")
        return self.files[name]


Run = Callable[[Invocation], Output]


class Harness(abc.ABC):
    """The command line and the output of one library. An instance serves one build of a suite.

    A method raises ValueError for output that it cannot read. A benchmark's name must go through
    `placeholders.escaped` on its way into an invocation's words.
    """

    title: ClassVar[str]
    method: ClassVar[str]
    """How the library times an iteration. Results of different methods are not compared."""
    timed_frame: ClassVar[str | None] = None
    """A pattern for the function, as `NAME FILE`, within which a profile shows a benchmark."""
    names_device: ClassVar[bool] = False
    """Whether each result names the GPU that it was measured on."""

    def __init__(self, entry: WorkloadEntry) -> None:
        self.entry, self.command = entry, list(entry.command or [])

    @abc.abstractmethod
    def names(self, run: Run) -> list[str]:
        """List the benchmarks in the suite's order. Each call of `run` starts a process."""

    @abc.abstractmethod
    def invocation(self, names: Sequence[str], seconds: float) -> Invocation:
        """Run only these benchmarks, each for about so long, unless the suite sets its own time."""

    @abc.abstractmethod
    def results(self, output: Output) -> Iterable[ImportedResult]:
        """Read the results. The `workload` of each is the benchmark's name."""

    def adapts_to(self, failure: Failure) -> bool:
        """Tell whether a process failed on flags that later invocations will leave out."""
        return False

    def unless_given(self, flag: str, *values: str) -> list[str]:
        """Return a flag with its values, or nothing if the user's command has that flag."""
        name = flag.partition("=")[0]
        is_given = any(word.partition("=")[0] == name for word in self.command)
        return [] if is_given else [flag, *values]
