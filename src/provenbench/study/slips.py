"""Warns of axes that are valid YAML, and probably not what was meant."""

import itertools
import re
from collections.abc import Iterator, Sequence

from provenbench.model.axes import Axis, as_typed
from provenbench.model.errors import warn_once
from provenbench.study.config import WorkloadEntry
from provenbench.study.document import Document
from provenbench.study.sources import Source

_SEVERAL = re.compile(r".*, .*|[\d.]+([,; ]+[\d.]+)+")
_THOUSANDS = "a comma separates values, so write 1000 and not 1,000"


def warn_of_slips(name: str, entry: WorkloadEntry, source: Source, document: Document) -> None:
    """Warn of repeated values and cases, and of a list without its brackets."""

    def read(axis: str, text: str) -> str:
        return repr(source.axes.get(axis, Axis(as_typed)).read(text))

    def warn(why: str, *place: str | int) -> None:
        warn_once(f"warning: {document.problem(('workloads', name, *place), why)}")

    for axis, texts in entry.axes.items():
        first = "workloads", name, "axes", axis, 0
        is_list = any(first in layer.lines for layer in (document, *document.overlays))
        if not is_list and _SEVERAL.fullmatch(texts[0]):
            why = f'`{texts[0]}` is one value; write several in brackets, or one as ["{texts[0]}"]'
            warn(why, "axes", axis)
        split = any(
            re.fullmatch(r"[1-9]\d{0,2},0\d\d", ",".join(pair))
            for pair in itertools.pairwise(texts)
        )
        repeats = list(_repeats([read(axis, text) for text in texts]))
        said = [f"`{texts[index]}` is repeated, and makes one case" for index in repeats[:1]]
        if split:
            said.append(_THOUSANDS)
        if said:
            warn("; ".join(said), "axes", axis, *repeats[:1])
    cases = [sorted((a, read(a, text)) for a, text in case.items()) for case in entry.cases or []]
    for index in itertools.islice(_repeats(list(map(repr, cases))), 1):
        warn("this case is repeated, and is measured once", "cases", index)


def _repeats(values: Sequence[str]) -> Iterator[int]:
    """Yield the index of each value that came before."""
    first: dict[str, int] = {}
    return (index for index, value in enumerate(values) if first.setdefault(value, index) != index)
