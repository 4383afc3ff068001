"""Checks a bundle: its hashes, its signature, and that its tables follow from its raw samples.

It reads only data. Nothing in the bundle is imported or run.
"""

import contextlib
import csv
import functools
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from provenbench.analysis.summary import FORMULA_VERSION, rows_of, summary_of
from provenbench.bundles import metadata
from provenbench.bundles.bag import SIGNATURE, TAG_MANIFEST, Bag, fingerprints, open_bag, signer_of
from provenbench.files.digests import digest
from provenbench.files.layout import CONFIG
from provenbench.files.versioned import NewerFormat, parse
from provenbench.model.errors import CheckFailed, Problem
from provenbench.provenance.key import key_of
from provenbench.records.evidence import Evidence, Line
from provenbench.records.record import Record
from provenbench.report.text.checkup import verdict_lines
from provenbench.report.text.context import claims
from provenbench.report.text.exports import as_csv
from provenbench.report.text.terminal import printable
from provenbench.study import columns

_INDEX = f"data/{metadata.INDEX}"
_MAX_FAULTS_SHOWN = 50
_UNSIGNED = "Unsigned: it is consistent, but anyone could have made it."
_REMEDY = "ask for a new copy"


@dataclass(frozen=True)
class Bundle:
    """A bundle that has passed verification."""

    bag: Bag
    index: metadata.Index
    evidence: Evidence
    signer: str | None

    def description(self, drawings: list[str]) -> list[str]:
        """Return what `provenbench verify` prints. `drawings` says how the report was checked."""
        return [
            f"Verified: {self.index.title}",
            f"Every hash holds, and the tables follow from the samples of "
            f"{len(self.evidence.entries):,} records.",
            *drawings,
            *claims(rows_of(summary_of(self.evidence.today))),
            *verdict_lines(self.evidence.today),
            *(file.line(name) for name, file in self.index.withheld.items()),
            f"Signed by the key {self.signer}." if self.signer else _UNSIGNED,
        ]


@contextlib.contextmanager
def verified(path: Path, required_signer: Path | None = None) -> Iterator[Bundle]:
    """Open a bundle. Raise CheckFailed with every fault, or Problem if it cannot be read at all."""
    require_none = functools.partial(require_no_faults, path)
    with open_bag(path) as bag:
        if _INDEX not in bag and b"provenbench" not in bag.read("bag-info.txt"):
            raise Problem(f"{path}: not a provenbench bundle; it has no {_INDEX}")
        faults: list[str] = []
        listed = None
        with _errors_as_faults(faults):  # first, since a newer format may be laid out differently
            listed = parse(metadata.Index, bag.read(_INDEX), f"{path}: {_INDEX}", _REMEDY)
        if listed and listed.statistics > FORMULA_VERSION:
            raise Problem(f"{path}: its statistics are of a newer version; upgrade provenbench")
        require_none(bag.faults() or faults)
        assert listed
        signer = _signer(bag, required_signer, faults)
        records = _records(bag, listed, faults)
        require_none(faults)
        evidence = listed.evidence(records)
        with _errors_as_faults(faults):
            faults += _class_faults(bag, listed, evidence)
            faults += _table_faults(bag, metadata.TODAY_TABLE, evidence.today, listed.statistics)
            every = [*evidence.today, *evidence.others]
            faults += _table_faults(bag, metadata.FULL_TABLE, every, listed.statistics)
        require_none(faults)
        yield Bundle(bag, listed, evidence, signer)


def require_no_faults(path: Path, faults: list[str]) -> None:
    if faults:
        if len(faults) > _MAX_FAULTS_SHOWN:
            faults = [*faults[:_MAX_FAULTS_SHOWN], f"and {len(faults) - _MAX_FAULTS_SHOWN} more"]
        lines = "".join(f"\n  {printable(fault)}" for fault in faults)
        raise CheckFailed(f"{path} fails verification:{lines}")


@contextlib.contextmanager
def _errors_as_faults(faults: list[str]) -> Iterator[None]:
    """Catch the errors that damaged data causes, and add them to `faults`."""
    try:
        yield
    except NewerFormat:
        raise
    except Problem as problem:
        faults.append(str(problem))
    except (csv.Error, ArithmeticError, AttributeError, TypeError, ValueError) as error:
        faults.append(f"its tables cannot be derived again: {error}")


def _signer(bag: Bag, required: Path | None, faults: list[str]) -> str | None:
    signer = None
    if SIGNATURE in bag:
        signer = signer_of(bag.read(SIGNATURE), bag.read(TAG_MANIFEST))
        if signer is None:
            faults.append("changed since it was signed: the signature does not fit")
    if required and signer not in fingerprints(required):
        actual = f"; {signer} signed it" if signer else ""
        faults.append(f"it has no signature by {required}{actual}")
    return signer


def _records(bag: Bag, listed: metadata.Index, faults: list[str]) -> dict[str, Record]:
    ids = [line.id for line in listed.listed]
    present = {name.removesuffix(".json") for name in bag.under("data/results/records/")}
    faults += [f"missing: data/{metadata.record_name(n)}" for n in ids if n not in present]
    faults += [f"added: data/{metadata.record_name(n)}" for n in sorted(present - set(ids))]
    if len(set(ids)) < len(ids):
        faults.append("a record is listed twice")
    records = {}
    for record_id in filter(present.__contains__, ids):
        name = f"data/{metadata.record_name(record_id)}"
        with _errors_as_faults(faults):
            record = records[record_id] = parse(Record, bag.read(name), name, _REMEDY)
            shared = {n: value for n, value in record.conditions.items() if n != "case"}
            basis = digest([digest(shared), record.identity]) if shared else record.basis
            expected = record_id, basis, key_of(basis, record.uses)
            if (record.id, record.basis, record.key) != expected:
                faults.append(f"changed: {name}: its key is not that of its provenance")
            elif shared and record.status == "ok" and _lacks_processes(record):
                faults.append(f"changed: {name}: it has fewer processes than its protocol")
    return records


def _lacks_processes(record: Record) -> bool:
    # In pairs, a large difference is sure after fewer than the protocol's least.
    least = "1" if record.is_paired else str(record.conditions.get("protocol processes", 0))
    return len(record.processes) < int(least.partition(" ")[0])


def _class_faults(bag: Bag, listed: metadata.Index, evidence: Evidence) -> Iterator[str]:
    """Check that each current record is the newest of its key, and used the bundle's sources."""
    newest: dict[object, str] = {}
    for entry in evidence.entries:
        run = entry.place, entry.record.key
        newest[run] = max(newest.get(run, ""), entry.record.date or "")
    for entry in evidence.entries:
        record = entry.record
        if entry.evidence != "current":
            continue
        if entry.withdrawn or (record.date or "") < newest[entry.place, record.key]:
            yield f"{record.id} is listed as current, but was replaced or excluded"
        for use, version in record.uses.items():
            name = f"data/study/{use.removeprefix('file:')}"
            is_changed = version and bag.digests.get(name, version) != version
            if is_changed and name != f"data/study/{CONFIG}":
                yield f"changed: {name} is not the file that {record.id} was measured with"


def _table_faults(bag: Bag, name: str, lines: list[Line], version: int) -> Iterator[str]:
    """Compare a table with its records cell by cell, so that a later release may add columns."""
    texts = bag.read(f"data/{name}").decode(errors="replace"), as_csv(summary_of(lines, version))
    given, derived = (list(csv.DictReader(io.StringIO(text, newline=""))) for text in texts)
    if len(given) != len(derived):
        yield f"changed: data/{name} has {len(given)} rows, and the records give {len(derived)}"
        return
    for number, (row, expected) in enumerate(zip(given, derived, strict=True), 2):
        for column in dict.fromkeys([*row, *columns.LEADING, "status", "evidence", "median", "id"]):
            if not _same_cell(row.get(column), expected.get(column)):
                cell = f"data/{name}, line {number}: `{column}` is {row.get(column)}"
                yield f"changed: {cell}, and the records give {expected.get(column)}"


def _same_cell(first: str | None, second: str | None) -> bool:
    with contextlib.suppress(ValueError):
        return first == second or math.isclose(
            float(first or ""), float(second or ""), rel_tol=1e-12
        )
    return False
