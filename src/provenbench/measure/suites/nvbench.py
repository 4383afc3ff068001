"""Lists, selects and reads the benchmarks of a program that uses nvbench.

A state is a benchmark at one combination of its axes, and each state is a case. nvbench lists only
the axes, and selects by benchmark and axis, so the harness keeps what it has listed.
"""

import collections
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator

from provenbench.formats.json_files import ToolJson, read_nvbench
from provenbench.formats.result import ImportedResult
from provenbench.measure.suites.harness import Harness, Output, Run
from provenbench.model.measurement import Failure
from provenbench.model.placeholders import escaped, names_in
from provenbench.model.suites import Invocation
from provenbench.study.config import WorkloadEntry

_REPORT = "nvbench.json"
_LISTING_START = re.compile(r'\{\s*"benchmarks":')
_AXIS_FLAGS, _BENCHMARK_FLAGS = ("-a", "--axis"), ("-b", "--benchmark")
_DEVICE_FLAGS = ("-d", "--device", "--devices")
_STOPPING_FLAGS = {"--timeout", "--min-time", "--max-noise", "--min-samples", "--target-samples"}
_STOPPING_FLAGS |= {"--stopping-criterion", "--max-angle", "--min-r2"}
_AXIS_SPECIFICATION = re.compile(r"\s*([^[:=]+?)\s*(?:\[\s*([^]]*?)\s*\])?\s*=\s*(.+?)\s*")
_THROTTLED = "the GPU was throttled in every sample; `--throttle-threshold 0` keeps such samples"
_NullAsEmpty = BeforeValidator(lambda given: given or [])


class _Value(ToolJson):
    input_string: str
    """The value as nvbench prints it: an exponent for a power of two, five digits of a float."""
    value: int | float | str | None = None


class _Axis(ToolJson):
    name: str
    type: str
    flags: str
    values: Annotated[list[_Value], _NullAsEmpty]

    def label(self, value: _Value) -> str:
        return f"{self.name}={'2^' if self.flags == 'pow2' else ''}{value.input_string}"

    def selecting(self, value: _Value) -> list[str]:
        """Return the flag that selects a value, or nothing if nvbench's syntax cannot."""
        text = value.input_string
        is_unique = sum(other.input_string == text for other in self.values) == 1
        is_plain = text and text == text.strip() and not re.search(r"[],\r\n]", text)
        if not (is_unique and is_plain and re.fullmatch(r"[^[:=\s]([^[:=]*[^[:=\s])?", self.name)):
            return []
        if self.type == "float64" and value.value is not None:
            text = repr(value.value)
        elif re.search("[:[]", text):
            text = f"[{text},,]"  # a colon would make a range of anything but a list
        return ["--axis", escaped(f"{self.name}[{self.flags}]={text}")]

    def overridden(self, flags: str, specification: str) -> Self:
        """Return the axis with the values that an `--axis` of the user's gives it."""
        inner = specification.removeprefix("[").removesuffix("]")
        texts = [text.strip() for text in inner.split(",") if text]
        if self.type == "type":
            values = [value for value in self.values if value.input_string in texts]
            if missing := set(texts) - {value.input_string for value in values}:
                raise ValueError(f"the axis `{self.name}` has no type `{min(missing)}`")
        elif self.type == "string":
            values = [_Value(input_string=text) for text in texts]
        else:
            parse, form = (float, ".5g") if self.type == "float64" else (int, "d")
            numbers = (
                _range(*map(parse, inner.split(":")[:3])) if ":" in inner else map(parse, texts)
            )
            values = [_Value(input_string=format(n, form), value=n) for n in numbers]
        return self.model_copy(update={"flags": flags, "values": values})


def _range(start: float, end: float, stride: float = 1) -> Iterator[float]:
    """Count as nvbench does: by adding up, and with half a stride of slack for floats."""
    if stride <= 0:
        raise ValueError("the stride of an `--axis` must be above zero")
    end += stride / 2 if isinstance(start, float) else 0
    while start <= end:
        yield start
        start += stride


class _ListedBenchmark(ToolJson):
    name: str
    axes: Annotated[list[_Axis], _NullAsEmpty]


class _Listing(ToolJson):
    benchmarks: list[_ListedBenchmark]


class _Summary(ToolJson):
    tag: str


class _ReportedState(ToolJson):
    name: str
    summaries: Annotated[list[_Summary], _NullAsEmpty]


class _ReportedBenchmark(ToolJson):
    name: str
    devices: Annotated[list[int], _NullAsEmpty]
    states: Annotated[list[_ReportedState], _NullAsEmpty]

    def name_of(self, state: _ReportedState) -> str:
        values = re.sub(r"^Device=\d+ ?", "", state.name) if self.devices else state.name
        return f"{self.name} {values}" if values else self.name


class _Report(ToolJson):
    benchmarks: list[_ReportedBenchmark]


class _Selection(NamedTuple):
    """The flags that run a state, along with any states that nvbench cannot tell from it."""

    scope: int
    """The position of the state's benchmark among those that the user's command runs."""
    words: tuple[str, ...]


class Nvbench(Harness):
    title = "nvbench"
    method = "mean cold GPU time, or mean time of a CPU-only benchmark, by nvbench"
    names_device = True

    def __init__(self, entry: WorkloadEntry) -> None:
        super().__init__(entry)
        self._program = self.command
        """The command up to its first `--benchmark`, whose flags apply to every benchmark."""
        self._selections: dict[str, list[_Selection]] = {}
        self._running: dict[_Selection, set[str]] = {}
        """The selections of the latest invocation, with the names that each is wanted for."""
        self._refused: set[str] = set()
        self._throttled: set[str] = set()
        """The states that are left to nvbench's own stopping criterion, which waits for the GPU."""
        self._newly_throttled: set[str] = set()

    def names(self, run: Run) -> list[str]:
        printed = run({"words": [*self.command, "--jsonlist-benches"]}).stdout
        if not (start := _LISTING_START.search(printed)):
            return []
        document, _ = json.JSONDecoder().raw_decode(printed, start.start())
        benchmarks = _Listing.model_validate(document).benchmarks
        self._program, scopes = _split(self.command, [benchmark.name for benchmark in benchmarks])
        names, self._selections = [], collections.defaultdict(list)
        for scope, (index, flags) in enumerate(scopes):
            axes = _with_overrides(benchmarks[index].axes, [*self._program, *flags])
            for values in itertools.product(*(axis.values for axis in axes)):
                # The index, since names may repeat, and one that starts with a digit is an index.
                name, words = benchmarks[index].name, ["--benchmark", str(index), *flags]
                for axis, value in zip(axes, values, strict=True):
                    name += f" {axis.label(value)}"
                    words += axis.selecting(value)
                names.append(name)
                self._selections[name].append(_Selection(scope, tuple(words)))
        return names

    def invocation(self, names: Sequence[str], seconds: float) -> Invocation:
        self._running = collections.defaultdict(set)
        for name in names:
            for selection in self._selections[name]:
                self._running[selection].add(name)
        words = [*self._program, "--json", f"{{report}}/{_REPORT}"]
        for selection, wanted in self._running.items():
            given, duration = [*self._program, *selection.words], f"{seconds:.6f}"
            words += selection.words
            if not any(re.match(r"all|[\d[{]", value) for value in _values(given, _DEVICE_FLAGS)):
                words += ["--devices", "0"]
            # `--timeout` is the only limit on wall time, and holds under every stopping criterion.
            is_timed = _STOPPING_FLAGS.isdisjoint(given) and self._throttled.isdisjoint(wanted)
            words += ["--timeout", duration] if is_timed else []
            # The batch measurement is not read. Releases before February 2026 always take it, for
            # `--min-time`, which those of 2025 accept only under the default stopping criterion.
            if "--no-batch" not in self._refused:
                words += ["--no-batch"]
            elif is_timed and "--min-time" not in self._refused:
                words += ["--min-time", duration]
        return {"words": words}

    def results(self, output: Output) -> Iterator[ImportedResult]:
        document = json.loads(output.file(_REPORT))
        benchmarks, results = _Report.model_validate(document).benchmarks, read_nvbench(document)
        if len(benchmarks) != len(self._running):
            raise ValueError(f"it ran {len(benchmarks)} benchmarks, not {len(self._running)}")
        is_alone = len(set().union(*self._running.values())) == 1
        for benchmark, wanted in zip(benchmarks, self._running.values(), strict=True):
            count = len(benchmark.devices)
            for position, state in enumerate(benchmark.states):
                result = next(results)
                result.workload = benchmark.name_of(state)
                if result.workload not in wanted or position * count >= len(benchmark.states):
                    continue  # it came along, or it is the same state on a further GPU
                if result.status == "crashed" and not is_alone:
                    continue  # it runs again alone, since an earlier state may have broken CUDA
                if count > 1:
                    result.status = "crashed"
                    result.reason = f"it ran on {count} GPUs; give `--devices` only one"
                elif result.status == "unverified" and result.reported is None:
                    result.status, result.reason = "crashed", "it made no cold measurement"
                    if any(summary.tag == "nv/cold/sample_size" for summary in state.summaries):
                        result.reason = _THROTTLED
                        self._newly_throttled |= {result.workload} - self._throttled
                yield result

    def adapts_to(self, failure: Failure) -> bool:
        """Leave out a flag that an older release refuses, or give a throttled state more time."""
        if self._newly_throttled:
            self._throttled |= self._newly_throttled
            self._newly_throttled.clear()
            return True
        refusal = r"(?:Unrecognized command-line argument:|Error handling option) `(--[\w-]+)"
        flags = {"--no-batch", "--min-time"} & set(re.findall(refusal, failure.get("log", "")))
        is_new = not flags <= self._refused
        self._refused |= flags
        return is_new


def _values(words: Sequence[str], flags: Sequence[str]) -> list[str]:
    """Return the word that follows each of some flags."""
    return [value for flag, value in itertools.pairwise(words) if flag in flags]


def _split(command: list[str], names: list[str]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Split a command at each `--benchmark`: its start, then each benchmark's index and flags."""
    indices = {}
    for position, (flag, value) in enumerate(itertools.pairwise(command)):
        if flag not in _BENCHMARK_FLAGS:
            continue
        _refuse_placeholder(flag, value)
        if (number := re.match(r"\d+", value)) and int(number[0]) < len(names):
            indices[position] = int(number[0])
        elif value in names:  # otherwise the flag is that of a wrapper
            indices[position] = names.index(value)
    if not indices:
        return command, [(index, []) for index in range(len(names))]
    spans = itertools.pairwise([*indices, len(command)])
    return command[: min(indices)], [(indices[at], command[at + 2 : end]) for at, end in spans]


def _with_overrides(axes: list[_Axis], words: list[str]) -> list[_Axis]:
    """Apply the user's `--axis` flags, which nvbench's listing ignores."""
    overrides = {}
    for specification in _values(words, _AXIS_FLAGS):
        if match := _AXIS_SPECIFICATION.fullmatch(specification):
            _refuse_placeholder("--axis", specification)
            overrides[match[1]] = match[2] or "", match[3]
    return [
        axis.overridden(*overrides[axis.name]) if axis.name in overrides else axis for axis in axes
    ]


def _refuse_placeholder(flag: str, value: str) -> None:
    if names_in(value):
        raise ValueError(f"`{flag} {value}` has a placeholder; select under `axes.benchmark`")
