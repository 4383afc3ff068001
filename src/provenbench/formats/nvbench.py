"""nvbench's JSON. The value is the mean cold GPU time: the device's clock, not wall time."""

import collections
from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from provenbench.formats.result import ImportedResult, ToolJson, plain_facts
from provenbench.model.numerals import number
from provenbench.study.cases import case_name

_GPU_MEAN = ("nv/cold/time/gpu/mean", "Average GPU Time (Cold)")
_CPU_MEAN = ("nv/cpu_only/time/cpu/mean",)


def _listed(given: object) -> object:
    """Turn the mappings by name of the 2021 format into the lists of later ones."""
    if not isinstance(given, dict):
        return given or []
    return [
        {**item, "name": name} if isinstance(item, dict) else item for name, item in given.items()
    ]


class _Value(ToolJson):
    name: str = ""
    value: str = ""


class _Summary(ToolJson):
    tag: str = ""
    name: str = ""
    value: _Value | None = None
    data: list[_Value] = Field(default_factory=list)


class _State(ToolJson):
    device: int | None = None
    axis_values: Annotated[list[_Value], BeforeValidator(_listed)] = Field(default_factory=list)
    summaries: Annotated[list[_Summary], BeforeValidator(_listed)] = Field(default_factory=list)
    is_skipped: bool = False
    skip_reason: str = "no reason was given"


class _Benchmark(ToolJson):
    name: str
    states: Annotated[list[_State], BeforeValidator(_listed)]


class _File(ToolJson):
    devices: list[dict[str, object]]
    benchmarks: list[_Benchmark]


def read(document: object) -> Iterator[ImportedResult]:
    file = _File.model_validate(document)
    devices = {facts.get("id"): facts for facts in map(plain_facts, file.devices)}
    alike = collections.Counter(facts.get("name") for facts in devices.values())
    for benchmark in file.benchmarks:
        for state in benchmark.states:
            facts = devices.get(str(state.device), {})
            if state.device is not None and "name" not in facts:
                raise ValueError(
                    f"`{benchmark.name}` ran on device {state.device}, which has no name"
                )
            name = facts.get("name")
            system = f"{name} #{state.device}" if alike[name] > 1 else name
            result = ImportedResult(
                "nvbench", system, benchmark.name, "s", "lower", "mean cold GPU time"
            )
            result.axes = {axis.name: axis.value for axis in state.axis_values}
            result.case, result.device, result.description = case_name(result.axes), name, facts
            result.metric, result.reported = "GPU time", _value(state, _GPU_MEAN)
            if result.reported is None and (on_cpu := _value(state, _CPU_MEAN)):
                result.metric, result.statistic, result.reported = "time", "mean", on_cpu
            if state.is_skipped:
                result.status, result.reason = "skipped", state.skip_reason
            yield result


def _value(state: _State, names: tuple[str, ...]) -> float | None:
    for summary in state.summaries:
        if summary.tag in names or summary.name in names:
            given = summary.value or next((v for v in summary.data if v.name == "value"), None)
            return number(given.value, "point") if given else None
    return None
