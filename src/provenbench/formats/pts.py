"""The Phoronix Test Suite's `composite.xml`, from the schema of 2008 on."""

import collections
import contextlib
import json
import re
from collections.abc import Iterator
from typing import TypedDict
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from provenbench.formats.result import ImportedResult, Remark
from provenbench.model.numerals import number

_TOOL = "Phoronix Test Suite"
_BARS = ("", "BAR_GRAPH", "BAR_ANALYZE_GRAPH")
_PASS_OR_FAIL = ("PASS", "FAIL", "TRUE", "FALSE")


class _System(TypedDict, total=False):
    """The fields of `ImportedResult` that a `System` element gives."""

    description: dict[str, str]
    device: str | None
    driver: str | None
    date: str | None


def read(data: bytes) -> Iterator[ImportedResult | Remark]:
    try:
        root = ElementTree.fromstring(data.lstrip(b" \t\r\n"))
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which no result file does") from None
    except LookupError as error:
        raise ValueError(str(error)) from None
    if root.tag != "PhoronixTestSuite":
        raise ValueError("not a result file of the Phoronix Test Suite")
    systems = {
        name.strip(): _system(node)
        for node in root.findall("System")
        for name in [_text(node, "Identifier"), *_text(node, "AssociatedIdentifiers").split(",")]
        if name
    }
    undescribed = _System(date=_text(root, "Generated/LastModified") or None)
    tests = [*root.findall("Result"), *root.findall("Benchmark")]
    count = collections.Counter((*_names(test), _text(test, "Scale")) for test in tests)
    for name in systems.keys() - {_text(entry, "Identifier") for entry in root.iter("Entry")}:
        yield Remark(f"left out: the system {name}: it has no results")
    for test in tests:
        (workload, case), unit = _names(test), _text(test, "Scale")
        arguments = _text(test, "Arguments", "TestArguments")
        if count[workload, case, unit] > 1:
            case = f"{case} [{arguments}]".strip()
        form, seen = _text(test, "DisplayFormat", "ResultFormat"), set()
        better = {"LIB": "lower", "HIB": "higher"}.get(_text(test, "Proportion").upper())
        for entry in [*test.findall("Data/Entry"), *test.findall("Results/Group/Entry")]:
            system, value = _text(entry, "Identifier"), _text(entry, "Value")
            where = f"{workload} {case}".strip() + f" on {system}"
            if system in seen:
                yield Remark(f"left out: {where}: a second entry for the same system")
            elif value and ("PASS_FAIL" in form or value.upper().split(",")[0] in _PASS_OR_FAIL):
                yield Remark(f"left out: {where}: a pass or fail result ({value[:40]})")
            elif value and (form not in _BARS or "," in value):
                yield Remark(f"left out: {where}: a series, not one value")
            else:
                result = ImportedResult(_TOOL, system, workload, unit, better, "value")
                vars(result).update(systems.get(system, undescribed), case=case, axes=_axes(case))
                result.arguments = "" if arguments == case else arguments
                yield _with_values(result, entry, where)
            seen.add(system)


def _with_values(result: ImportedResult, entry: Element, where: str) -> ImportedResult:
    try:
        if value := _text(entry, "Value"):
            result.reported = number(value, "point")
            raw = re.split(r"[:,]", _text(entry, "RawString"))
            result.processes = [[number(text.strip(), "point")] for text in raw if text.strip()]
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
    result.reason = _extra(entry).get("error")
    if result.reported == 0 and result.better == "higher":
        result.status = "crashed"
        result.reason = "its value is zero, which is how a failure is written"
    return result


def _text(node: Element, *names: str) -> str:
    return next(filter(None, ((node.findtext(name) or "").strip() for name in names)), "")


def _names(test: Element) -> tuple[str, str]:
    workload = _text(test, "Identifier", "TestName", "Title", "Name")
    return workload, _text(test, "Description", "Attributes")


def _axes(description: str) -> dict[str, str]:
    """Read a test's options from a description such as `Harness: IP 1D - Data Type: f32`."""
    parts = [part.partition(": ") for part in description.split(" - ")]
    return {name: value for name, _, value in parts} if all(part[2] for part in parts) else {}


def _extra(node: Element) -> dict[str, str]:
    with contextlib.suppress(ValueError, AttributeError):
        return {n: v for n, v in json.loads(_text(node, "JSON")).items() if isinstance(v, str)}
    return {}


def _system(node: Element) -> _System:
    text = f"{_text(node, 'Hardware')}, {_text(node, 'Software')}"
    parts = (part.partition(": ") for part in re.split(r", (?=[A-Z][\w .-]*: )", text))
    facts = {name: value.strip(", ") for name, _, value in parts if value}
    return _System(
        description=facts | _extra(node),
        # The file does not say which of the two a test ran on.
        device=" / ".join(facts[n] for n in ("Processor", "Graphics") if n in facts) or None,
        driver=facts.get("Display Driver") or facts.get("OpenCL") or facts.get("OpenGL"),
        date=_text(node, "TimeStamp", "TestDate") or None,
    )
