"""Lists, selects and reads the benchmarks of a Rust crate that uses criterion."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from provenbench.formats import criterion
from provenbench.formats.result import ImportedResult
from provenbench.measure.suites.harness import Harness, Output, Run
from provenbench.model.measurement import Failure
from provenbench.model.placeholders import escaped
from provenbench.model.suites import Invocation

_LISTED = re.compile(r"^(.+): bench(?:mark)?$", re.MULTILINE)
_SPECIAL = re.compile(r"[\\.+*?()|[\]{}^$#&~-]")
"""The characters that Rust's `regex` allows to be escaped in every release."""
_HOME = {"CRITERION_HOME": "{report}"}
_LEAST_SAMPLES, _LEAST_RESAMPLES = 10, 1001


class Criterion(Harness):
    title = "criterion"
    method = "time of an iteration, by criterion"
    timed_frame = r"criterion::bencher::Bencher.*::iter"
    _takes_whole_seconds = False

    @property
    def _words(self) -> list[str]:
        """The command, ready for criterion's flags. Without `--bench`, criterion only tests."""
        programs = [PurePath(word).name for word in self.command]
        if "cargo" in programs and "bench" in self.command[programs.index("cargo") :]:
            return [*self.command, *self.unless_given("--")]  # cargo adds `--bench`
        return [*self.command, *self.unless_given("--bench")]

    def names(self, run: Run) -> list[str]:
        # A target with Rust's own harness refuses `--noplot`, as it would refuse later flags.
        words = [*self._words, "--list", *self.unless_given("--noplot")]
        return _LISTED.findall(run({"words": words, "overrides": _HOME}).stdout)

    def invocation(self, names: Sequence[str], seconds: float) -> Invocation:
        def duration(share: float) -> str:
            least = max(share * seconds, 0.001)
            return str(math.ceil(least)) if self._takes_whole_seconds else f"{least:.6f}"

        choices = "|".join(_SPECIAL.sub(r"\\\g<0>", name) for name in names)
        flags = [
            *self.unless_given("--warm-up-time", duration(0.3)),
            *self.unless_given("--measurement-time", duration(1)),
            # The interval comes from the processes, so criterion's own statistics can be rough.
            *self.unless_given("--sample-size", str(_LEAST_SAMPLES)),
            *self.unless_given("--nresamples", str(_LEAST_RESAMPLES)),
            *self.unless_given("--noplot"),
        ]
        return {"words": [*self._words, *flags, escaped(f"^({choices})$")], "overrides": _HOME}

    def results(self, output: Output) -> Iterator[ImportedResult]:
        return criterion.read(output.files)

    def adapts_to(self, failure: Failure) -> bool:
        """Releases before 0.4 take only whole seconds."""
        is_refused = re.search(r"argument '\d+\.\d+' isn't a valid value", failure.get("log", ""))
        if self._takes_whole_seconds or not is_refused:
            return False
        self._takes_whole_seconds = True
        return True
