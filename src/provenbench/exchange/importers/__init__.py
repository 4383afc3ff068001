"""Other tools' results, as historical and unverified records."""

import json
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

from pydantic import ValidationError

from provenbench.errors import Problem
from provenbench.exchange.importers import (
    benchdnn,
    gbench,
    hyperfine,
    nvbench,
    pts,
    pytest_benchmark,
    table,
)
from provenbench.exchange.importers.figure import Figure, LeftOut, as_record
from provenbench.records.record import Record
from provenbench.study.config import Import

MOST_BYTES = 2**26
MOST_FIGURES = 200_000
_JSON_TOOLS = (nvbench, pytest_benchmark, gbench, hyperfine)


def read_file(root: Path, source: Import) -> tuple[list[Record], list[str]]:
    """The whole file's records, and what was left out; or a Problem."""
    records: dict[str, Record] = {}
    left_out = []
    try:
        with (root / source.file).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ValueError(f"larger than the limit of {MOST_BYTES >> 20} MiB")
        figures: list[Figure] = []
        for item in _figures(data, source):
            if isinstance(item, LeftOut):
                left_out.append(str(item))
            elif len(figures) < MOST_FIGURES:
                figures.append(item)
            else:
                raise ValueError(f"past the limit of {MOST_FIGURES:,} results")
        if source.target and len({figure.system for figure in figures}) > 1:
            raise ValueError("it describes several systems, so `target` cannot name them")
        records = {r.id: r for r in (as_record(figure, source) for figure in figures)}
        if not records and not left_out:
            raise ValueError("it holds no results")
    except (OSError, ValueError, ParseError, RecursionError) as error:
        raise Problem(f"{source.file}: {_cause(error)}; nothing was imported") from None
    return list(records.values()), left_out


def _figures(data: bytes, source: Import) -> Iterator[Figure | LeftOut]:
    start, suffix = data.lstrip(b"\xef\xbb\xbf \t\r\n")[:1], Path(source.file).suffix.lower()
    if suffix == ".xml" or start == b"<":
        return pts.read(data)
    if suffix == ".json" or (start == b"{" and suffix != ".csv"):
        found = json.loads(data)
        for tool in _JSON_TOOLS:
            if isinstance(found, dict) and tool.recognises(found):
                return tool.read(found)  # type: ignore[no-any-return]
        raise ValueError("not the JSON of Google Benchmark, nvbench, hyperfine or pytest-benchmark")
    text = data.decode("utf-8-sig")
    return benchdnn.read(text) if benchdnn.recognises(text) else table.read(text, source)


def _cause(error: Exception) -> str:
    match error:
        case OSError():
            return str(error.strerror)
        case RecursionError():
            return "it is nested past the limit of about 1,000 levels"
        case UnicodeError():
            return f"it is not UTF-8 text ({error}); save it as UTF-8"
        case ValidationError():
            first = error.errors()[0]
            return f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
        case ParseError() | json.JSONDecodeError():
            return f"it is damaged or truncated ({error})"
    return str(error)
