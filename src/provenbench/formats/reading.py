"""Reads another tool's file, in whichever format, into historical and unverified records."""

import collections
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

from pydantic import ValidationError

from provenbench.formats import benchdnn, criterion, json_files, pts, table
from provenbench.formats.cells import is_table
from provenbench.formats.result import ImportedResult, Remark, as_record
from provenbench.model.errors import Problem, warn_once
from provenbench.records.record import Record, key_of_values
from provenbench.records.store import Store
from provenbench.study.config import Import
from provenbench.study.loading import Study

MOST_BYTES = 2**26
MOST_RESULTS = 200_000
_FORMATS = (
    "the Phoronix Test Suite's XML, the JSON of Google Benchmark, nvbench, hyperfine or "
    "pytest-benchmark, the log of `benchdnn --mode=P`, or a table with a header"
)
_NO_RESULTS = {
    "clinfo's list of devices, which holds no results": r"^Number of platforms\b",
    "a darktable log, which cannot be imported; measure with `uses: darktable`": (
        r"^(this is )?darktable \d|\[(dev_pixelpipe|dev_process_\w+|opencl_init)\]"
    ),
}


def read_file(root: Path, source: Import) -> tuple[list[Record], list[Remark]]:
    """Return a file's records, and remarks such as what was left out. A bad file raises Problem."""
    remarks: list[Remark] = []
    try:
        path = root / source.file
        results: list[ImportedResult] = []
        for item in _of_criterion(path) if path.is_dir() else _results(_content(path), source):
            if isinstance(item, Remark):
                remarks.append(item)
            else:
                results.append(item)
                _require_few(len(results))
        if source.target and len({result.system for result in results}) > 1:
            raise ValueError("it describes several systems, so `target` cannot name them")
        results = _for_one_workload(results) if source.workload else results
        records = [as_record(result, source) for result in results]
        if not records and not remarks:
            raise ValueError("it holds no results")
    except (OSError, ValueError, ParseError, RecursionError) as error:
        raise Problem(f"{source.file}: {_cause(error)}; nothing was imported") from None
    return list({r.id: r for r in records}.values()), [*remarks, *_shared_names(records)]


def new_imports(study: Study) -> list[Record]:
    """Read the config's imports that are not stored yet, and print their files' remarks."""
    store, unstored = Store(study.results), []
    for source in study.config.imports:
        records, remarks = read_file(study.root, source)
        new = [record for record in records if not store.has(record)]
        for remark in remarks if new or not records else ():
            warn_once(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", f"{source.file}: {remark}"))
        unstored += new
    return unstored


def _content(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise ValueError(f"larger than the limit of {MOST_BYTES >> 20} MiB")
    if not data.strip():
        raise ValueError("it is empty")
    return data


def _of_criterion(folder: Path) -> Iterator[ImportedResult]:
    if not (paths := list(criterion.files_in(folder))):
        raise ValueError(
            "it is a folder, but has no results of criterion, as `target/criterion` has"
        )
    return criterion.read({str(path): _content(path) for path in paths})


def _results(data: bytes, source: Import) -> Iterator[ImportedResult | Remark]:
    start, suffix = data.lstrip(b"\xef\xbb\xbf \t\r\n")[:1], Path(source.file).suffix.lower()
    if suffix == ".xml" or start == b"<":
        _require_few(data.count(b"<Entry>"))
        return pts.read(data)
    if suffix == ".json" or (start == b"{" and suffix != ".csv"):
        document = json.loads(data)
        for keys, read in json_files.READERS:
            if isinstance(document, dict) and keys <= document.keys():
                _require_few(max(len(v) if isinstance(v, list) else 0 for v in document.values()))
                return read(document)
        if Path(source.file).name in criterion.NAMES:
            raise ValueError("criterion's results are imported as a folder: `target/criterion`")
        raise ValueError("not the JSON of Google Benchmark, nvbench, hyperfine or pytest-benchmark")
    text = data.decode("utf-8-sig")
    if benchdnn.recognises(text):
        _require_few(text.count("\nperf,"))
        return benchdnn.read(text)
    filled = itertools.islice(re.finditer(r"\w[^\r\n]*", text), 2 * MOST_RESULTS)
    _require_few(sum(1 for _ in filled) - 100)  # lines, less a header and titles
    for what, pattern in _NO_RESULTS.items():
        if re.search(pattern, text[:4096], re.MULTILINE) and not is_table(text):
            raise ValueError(f"it is {what}")
    try:
        return table.read(text, source)
    except ValueError:
        if suffix in (".csv", ".tsv") or is_table(text):
            raise
        raise ValueError(f"it is none of the formats that can be imported: {_FORMATS}") from None


def _require_few(count: int) -> None:
    """Refuse too many results. Callers try a rough count first, since reading is slow."""
    if count > MOST_RESULTS:
        raise ValueError(f"past the limit of {MOST_RESULTS:,} results")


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


def _for_one_workload(results: list[ImportedResult]) -> list[ImportedResult]:
    """Prefix each case with its workload, if `--workload` would make two results alike."""
    workloads = collections.defaultdict(set)
    for result in results:
        case = result.system, result.case, key_of_values(result.axes), result.metric, result.unit
        workloads[case].add(result.workload)
    if all(len(names) == 1 for names in workloads.values()):
        return results
    return [replace(r, case=",".join(filter(None, (r.workload, r.case)))) for r in results]


def _shared_names(records: Sequence[Record]) -> Iterator[Remark]:
    """Warn of each case with several results that no date or label tells apart."""
    ids = collections.defaultdict(list)
    for record in records:
        name = " ".join(filter(None, (record.workload, record.case)))
        case = key_of_values(record.values), *record.metrics
        ids[name, record.target, case, record.date, record.label].append(record.id)
    for (name, target, *_), case_ids in ids.items():
        shared = f"warning: {len(case_ids)} results on {target} have the same name, `{name[:200]}`"
        if len(set(case_ids)) > 1:
            yield Remark(f"{shared}. `compare` cannot pair them; give each a name of its own")
        elif len(case_ids) > 1:
            yield Remark(f"{shared}, and the same figures, so they are stored as one")
