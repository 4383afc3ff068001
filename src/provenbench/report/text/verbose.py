"""What each case built, which route it took and what it launched."""

import shlex
from collections.abc import Iterable, Iterator

from provenbench.model.numerals import rounded
from provenbench.records.evidence import Entry


def descriptions(entries: Iterable[Entry]) -> Iterator[str]:
    """Yield the lines that `--verbose` prints."""
    for entry in entries:
        record, about = entry.record, entry.record.about
        yield f"{record.workload} {record.case} on {entry.target}: {record.status}"
        if build := about.get("build"):
            yield f"  build: {shlex.join(build['command'])}"
        for program in about.get("builds", []):
            yield f"  build: {shlex.join([program['file'] or 'kernels', *program['options']])}"
        if record.warmup and record.warmup.first_call_ms is not None:
            setup, first = map(rounded, (record.warmup.setup_ms, record.warmup.first_call_ms))
            yield f"  set-up {setup} ms, first call {first} ms, with whatever they compiled"
        yield from (f"  {name}: {value}" for name, value in about.get("details", {}).items())
        for launch in about.get("launches", []):
            items, group = ("×".join(map(str, launch[n] or "?")) for n in ("items", "group"))
            yield f"  launch: {launch['kernel']}, {items} items in groups of {group}"
