"""Lists, selects and reads the benchmarks of a program that uses Google Benchmark."""

import collections
import json
import re
from collections.abc import Iterator, Sequence

from provenbench.formats.json_files import read_gbench
from provenbench.formats.result import ImportedResult
from provenbench.measure.suites.harness import Harness, Output, Run
from provenbench.model.placeholders import escaped
from provenbench.model.suites import Invocation

_REPORT = "gbench.json"
_TABLE_HEADING = re.compile(r"^Benchmark +Time +CPU", re.MULTILINE)
_SPECIAL = re.compile(r"[.[\\()*+?{|^$]")
"""The characters to escape in a POSIX extended regular expression. No others may be escaped."""


class GoogleBenchmark(Harness):
    title = "Google Benchmark"
    method = "real time of an iteration, by Google Benchmark"
    timed_frame = r"^benchmark::internal::BenchmarkInstance::Run |/libbenchmark\.so[.\d]*$"

    def names(self, run: Run) -> list[str]:
        words = [*self.command, "--benchmark_list_tests=true", "--benchmark_format=console"]
        listed = run({"words": words}).stdout
        if _TABLE_HEADING.search(listed):
            raise ValueError("it ran the benchmarks in place of listing them")
        # Whatever the program prints when no benchmark matches, such as a banner, is no name.
        banner = run({"words": [*words, "--benchmark_filter=^$"]}).stdout
        others = collections.Counter(map(_without_numbers, banner.splitlines()))
        names = []
        for line in listed.splitlines():
            if others[_without_numbers(line)] > 0:
                others[_without_numbers(line)] -= 1
            elif line.strip():
                names.append(line)
        return names

    def invocation(self, names: Sequence[str], seconds: float) -> Invocation:
        choices = "|".join(_SPECIAL.sub(r"\\\g<0>", name) for name in names)
        flags = [
            escaped(f"--benchmark_filter=^({choices})$"),
            f"--benchmark_out={{report}}/{_REPORT}",
            "--benchmark_out_format=json",
            # Releases before 1.8 refuse the suffix `s`, and later ones do without it.
            *self.unless_given(f"--benchmark_min_time={seconds:.6f}"),
        ]
        # Without a warm-up, a first iteration that outlasts `seconds` would be the result. This is
        # a variable, since releases before 1.6.2 would refuse the flag.
        warm_up = {"BENCHMARK_MIN_WARMUP_TIME": "0.000000001"}
        return {"words": [*self.command, *flags], "variables": warm_up}

    def results(self, output: Output) -> Iterator[ImportedResult]:
        # A counter may be `inf` or `nan`, which older releases write as C does.
        text = output.file(_REPORT).decode(errors="replace")
        text = re.sub(r'(?<=": )-?(inf|nan)(?=,?$)', "NaN", text, flags=re.MULTILINE)
        found = read_gbench(json.loads(text)) if text else ()
        return (item for item in found if isinstance(item, ImportedResult))


def _without_numbers(line: str) -> str:
    """Blank out what differs between two printings of a banner, such as the time of day."""
    return re.sub(r"\d+", "0", line)
