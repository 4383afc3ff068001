"""The summary of every record of a study, read in parallel batches.

It equals `summary_of(lines_of(study, everything=True))`, which reads one record after another.
"""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from provenbench.analysis.summary import summarise, summary_of
from provenbench.model.errors import warn_once
from provenbench.records.evidence import Entry, evidence_of, others_than, stored_entry, stores_of
from provenbench.records.store import Exclusion, Store, exclusions
from provenbench.study.loading import Study

FILES_PER_BATCH = 2500
_MOST_PROCESSES = 8


class _Batch(NamedTuple):
    name: str
    """The merged target that the store belongs to, or "" for `results/records`."""
    store: Store
    paths: list[str]
    withdrawn: Mapping[str, Exclusion]


class _Read(NamedTuple):
    summary: pd.DataFrame
    members: list[str]
    """The files that were left out because they add to a total, whose set may span batches."""
    problems: list[str]


def whole_summary(study: Study) -> pd.DataFrame:
    """Return today's rows, then all the others, oldest first. It forks if there are many."""
    withdrawn, batches = exclusions(study.results), []
    for name, store in stores_of(study).items():
        paths = store.paths()
        for first in range(0, len(paths), FILES_PER_BATCH):
            batches.append(_Batch(name, store, paths[first : first + FILES_PER_BATCH], withdrawn))
    frames, members = [], set()
    with _reading(batches) as reads:
        today = evidence_of(study, everything=False).today
        first_rows = summary_of(today)
        for read in reads:
            frames.append(read.summary)
            members.update(read.members)
            for problem in read.problems:
                warn_once(problem)
    frames.append(summary_of(others_than(today, study, only=members) if members else []))
    others = pd.concat(frames, ignore_index=True)
    others = others[~others["id"].isin(first_rows["id"])]
    return pd.concat([first_rows, _oldest_first(others)], ignore_index=True)


@contextlib.contextmanager
def _reading(batches: list[_Batch]) -> Iterator[Iterator[_Read]]:
    count = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
    if count == 1 or sum(len(batch.paths) for batch in batches) <= FILES_PER_BATCH:
        yield map(_read, batches)
        return
    ignore_interrupts = signal.SIGINT, signal.SIG_IGN  # the parent gets them, and ends the pool
    with multiprocessing.get_context("fork").Pool(count, signal.signal, ignore_interrupts) as pool:
        yield pool.imap(_read, batches)


def _read(batch: _Batch) -> _Read:
    members: list[str] = []
    problems: list[str] = []

    def entries() -> Iterator[Entry]:
        for path in batch.paths:
            record = batch.store.without_provenance(path, problems.append)
            if record and "total" in record.about:
                members.append(path)
            elif record:
                yield stored_entry(record, batch.name, batch.withdrawn)

    return _Read(summarise(entries()), members, problems)


def _oldest_first(summary: pd.DataFrame) -> pd.DataFrame:
    """Sort rows as `age_order` sorts records. A total stays behind the row that completed it."""
    is_total = ["sum_of" in details for details in summary["details"]]
    ids = summary["id"].mask(pd.Series(is_total, summary.index, dtype=bool)).ffill()
    keys = list(zip(summary["date"].fillna(""), summary["label"].fillna(""), ids, strict=True))
    return summary.take(sorted(range(len(keys)), key=keys.__getitem__))
