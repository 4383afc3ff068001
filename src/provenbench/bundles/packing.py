"""Writes a study's bundle, from the study's published form, and lists what it holds."""

import functools
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from provenbench import __version__
from provenbench.analysis.points import grouped
from provenbench.analysis.summary import FORMULA_VERSION, rows_of, summary_of
from provenbench.bundles import bag, drawing, metadata
from provenbench.bundles.bag import Content, open_bag, write_bag
from provenbench.bundles.file_rules import OUTSIDE
from provenbench.bundles.published_records import RecordPublisher
from provenbench.bundles.published_study import PublishedStudy
from provenbench.bundles.redaction import Redactor
from provenbench.environments.lockfile import environments_of
from provenbench.files import ownership, shipped
from provenbench.files.digests import files_under
from provenbench.model.errors import Problem
from provenbench.model.numerals import counted
from provenbench.provenance.variables import salt_of
from provenbench.records import merged, tuned
from provenbench.records.evidence import Evidence, Gap, evidence_of, listed
from provenbench.records.record import Record
from provenbench.records.store import Exclusion, exclusions
from provenbench.report.text.context import claims
from provenbench.report.text.exports import as_csv
from provenbench.report.text.terminal import printable
from provenbench.study.loading import Study

_MAX_PACKED_SHOWN = 500
_MAX_LEFT_OUT_SHOWN = 50


def write_bundle(
    study: Study, path: Path, *, packages: bool = False, logs: bool = False, key: Path | None = None
) -> list[str]:
    """Write a bundle, and return the lines that say what it holds. The caller locks the study."""
    require_replaceable(path)
    private = evidence_of(study)
    if not private.entries:
        raise Problem("there are no results to publish yet; `provenbench run` makes them")
    with tempfile.TemporaryDirectory() as scratch:
        published = PublishedStudy(study, private, Path(scratch))
        redactor = published.redactor
        publisher = RecordPublisher(published, salt_of(study.results), logs=logs)
        public = publisher.evidence(private)
        contents = _index(published, publisher, private, public)
        payload: dict[str, Content] = {f"study/{n}": file for n, file in published.files.items()}
        records = {entry.record.id: entry.record.model_dump_json() for entry in public.entries}
        payload |= {metadata.record_name(n): text.encode() for n, text in records.items()}
        logged = (entry.record for entry in public.entries if entry.record.log)
        payload |= {f"results/logs/{r.id}.log": str(r.log).encode() for r in logged}
        payload |= dict(_tuned_files(study, redactor))
        for name, text in metadata.requirement_files(private, merged.local_targets(study)).items():
            payload[redactor.name(name)] = redactor.text(text).encode()
        payload[metadata.INDEX] = contents.model_dump_json(indent=1).encode()
        _require_nothing_private(payload, redactor)

        # Derive the tables and figures from the published records, exactly as `verify` will.
        evidence = contents.evidence({n: Record.model_validate_json(t) for n, t in records.items()})
        today, every = summary_of(evidence.today), summary_of([*evidence.today, *evidence.others])
        payload[metadata.TODAY_TABLE] = as_csv(today).encode()
        payload[metadata.FULL_TABLE] = as_csv(every).encode()
        drawn = drawing.Drawing(contents, evidence, published.config_text)
        payload |= {name: text.encode() for name, text in drawn.texts().items()}
        figures = drawn.figures(Path(scratch, "figures"))
        payload |= {name: file for name, (file, _) in figures.items()}
        payload |= _shipped(study) | (_packages(study) if packages else {})
        day = max(entry.record.date or "1970-01-01" for entry in evidence.entries)[:10]
        publication, lines = published.config.publication, claims(rows_of(today))
        payload |= metadata.describing_files(publication, contents.title, day, lines, payload)
        info = {"Bag-Software-Agent": f"provenbench {__version__}", "Bagging-Date": day}
        info["External-Description"] = contents.title
        require_replaceable(path)
        write_bag(path, payload, info, functools.partial(bag.sign, key) if key else None)
    return list(map(printable, contents_lines(published, private, logs=logs)))


def require_replaceable(path: Path) -> None:
    """Raise a Problem unless the path is free, or holds an unmodified bundle."""
    if path.suffix.lower() != ".zip":
        raise Problem(f"{path}: a bundle's name must end in .zip")
    ownership.require_replaceable(path, _is_only_a_bundle, "Move it, or choose another --output")


def _is_only_a_bundle(path: Path) -> bool:
    """Tell whether a file is a bundle to which nobody has added a file."""
    if not ownership.is_bundle(path):
        return False
    with open_bag(path) as bag:
        return not any(fault.startswith("added") for fault in bag.faults())


def _index(
    published: PublishedStudy, publisher: RecordPublisher, private: Evidence, public: Evidence
) -> metadata.Index:
    study, redactor, gathered = published.study, published.redactor, published.gathered
    notes = exclusions(study.results)
    needed = {name: file for name, file in gathered.left_out.items() if file.is_needed}
    return metadata.Index(
        statistics=FORMULA_VERSION,
        provenbench=__version__,
        title=redactor.text(study.title),
        today=[
            shown if isinstance(shown, Gap) else listed(replace(shown, scaling=line.scaling))
            for line, shown in zip(private.today, public.today, strict=True)
        ],
        others=list(map(listed, public.others)),
        exclusions=[
            Exclusion(id=shown.record.id, reason=redactor.message(note.reason), date=note.date)
            for entry, shown in zip(private.entries, public.entries, strict=True)
            if (note := notes.get(entry.record.id))
        ],
        own_targets=redactor.value(merged.local_targets(study)),
        prices={redactor.text(name): price for name, price in merged.prices(study).items()},
        withheld={
            redactor.name(name): metadata.Withheld(sha256=file.sha256, why=file.why)
            for name, file in needed.items()
            if file.why != OUTSIDE or publisher.is_in_config(name)
        },
        redacted=published.redacted,
        stand_ins=sorted(gathered.stand_ins),
        rewritten=published.rewritten,
        drawn_with=drawing.versions(),
    )


def _tuned_files(study: Study, redactor: Redactor) -> Iterator[tuple[str, bytes]]:
    for workload in study.workloads.values():
        for target in workload.targets:
            stored = tuned.read_tuned(study.results, target, workload.name)
            # A choice is named by a digest of its case, which could reveal a secret in the case.
            kept = {n: c for n, c in stored.choices.items() if redactor.name(c.case) == c.case}
            if kept:
                path = tuned.path_of(study.results, *redactor.value([target, workload.name]))
                plain = redactor.value(tuned.Tuned(choices=kept).model_dump())
                text = tuned.Tuned.model_validate(plain).model_dump_json(indent=1)
                yield str(path.relative_to(study.root)).replace("%", "~"), text.encode()


def _shipped(study: Study) -> dict[str, Content]:
    paths = (path for workload in study.workloads.values() for path in workload.source.paths)
    files = (f for path in paths if path.is_relative_to(shipped.PACKAGE) for f in files_under(path))
    return {f"shipped/{file.relative_to(shipped.PACKAGE)}": file for file in files}


def _packages(study: Study) -> dict[str, Content]:
    from provenbench.environments.archives import archives_of, files_of

    environments = filter(None, environments_of(study).values())
    archives = [archive for pinned in environments for archive in archives_of(pinned.packages)]
    paths = files_of(archives, "the packages", study.root)
    return {f"packages/{path.name}": path for path in paths}


def _require_nothing_private(payload: Mapping[str, Content], redactor: Redactor) -> None:
    """Raise if a secret or the home folder's path is still in any file, as a last defence."""
    for name, content in payload.items():
        text = f"{name}\n{os.fsdecode(bag.bytes_of(content))}"
        if redactor.holds_secret(text) or redactor.without_home(text) != text:
            why = "would publish a credential or the home folder's path; no bundle was made"
            raise Problem(f"{redactor.name(name)} {why}")


def contents_lines(published: PublishedStudy, evidence: Evidence, *, logs: bool) -> Iterator[str]:
    """Tell the publisher what a bundle holds, and what was left out of it."""
    gathered = published.gathered
    failed = sum(bool(entry.record.log) for entry in evidence.entries)
    records = counted(len(evidence.entries), "record")
    yield f"Packed {records}, the tables, the report, the figures, and:"
    packed = {gathered.labels.get(name, name) for name in published.files}
    yield from _listed(packed, _MAX_PACKED_SHOWN)
    if logs:
        yield f"  {counted(failed, 'log')} of failed cases, scrubbed of known secrets"
    if published.rewritten:
        yield "Written with `~` for the home folder, so a reader will not find the paths in them:"
        labels = {gathered.labels.get(name, name) for name in published.rewritten}
        yield from _listed(labels, _MAX_LEFT_OUT_SHOWN)

    yield "Left out:"
    unneeded = (f for f in gathered.left_out.values() if not f.is_needed and f.label not in packed)
    for why, files in grouped(unneeded, lambda file: file.why).items():
        yield from _listed({f"{file.label} ({why})" for file in files}, _MAX_LEFT_OUT_SHOWN)
    yield "  the study's other files (nothing used them)"
    yield "  the values of the shell's variables, and the config's comments"
    if failed and not logs:
        yield f"  {counted(failed, 'log')} of failed cases (`--logs` adds logs)"

    needed = {f"{file.label} ({file.why})" for file in gathered.left_out.values() if file.is_needed}
    needed |= {f"{place} (a credential)" for place in published.redacted}
    if needed:
        yield "Left out, but needed to reproduce the results:"
        yield from _listed(needed, _MAX_PACKED_SHOWN)


def _listed(lines: Collection[str], limit: int) -> Iterator[str]:
    yield from (f"  {line}" for line in sorted(lines)[:limit])
    if len(lines) > limit:
        yield f"  and {len(lines) - limit:,} more"
