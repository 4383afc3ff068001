"""How time and memory grow with the cases of a real sweep, and with the stored records.

    python benchmarks/scale.py

The many records are copies of the sweep's own, as if it had been repeated.
"""

import os
import secrets
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from overhead import BIN, write_trivial_study

from provenbench.files.layout import Results
from provenbench.records.store import Store

READING = (["results"], ["results", "--all"], ["results", "--all", "--format", "json"])


def cost(words: list[str], study: Path) -> tuple[float, float]:
    """Seconds, and the megabytes of its largest process."""
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([BIN / "provenbench", *words], cwd=study, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def reading_cost(words: list[str], study: Path) -> tuple[float, float]:
    """The median of three runs, once the new records have reached the disk."""
    os.sync()
    seconds, megabytes = zip(*(cost(words, study) for _ in range(3)), strict=True)
    return statistics.median(seconds), statistics.median(megabytes)


def repeat(study: Path, times: int) -> None:
    store = Store(Results(study / "results"))
    for record in store.all():
        for years in range(1, times + 1):
            date = f"{int(str(record.date)[:4]) - years}{str(record.date)[4:]}"
            store.add(record.model_copy(update={"id": secrets.token_hex(8), "date": date}))


def print_line(what: str, small: tuple[float, float], large: tuple[float, float]) -> None:
    cells = (f"{s:.1f} s, {mb:.0f} MB" for s, mb in (small, large))
    growth = f"{large[0] / small[0]:.1f}×, {large[1] / small[1]:.1f}×"
    print(f"| {what} | {' | '.join(cells)} | {growth} |", flush=True)


if __name__ == "__main__":
    print("| | smaller | ten times as many | growth |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (write_trivial_study(Path(scratch, str(n)), n, 6) for n in (1000, 10_000))
        for what in ("a sweep of 1,000 cases", "the same, with nothing to do"):
            print_line(what, cost(["run"], few), cost(["run"], many))
        before = [reading_cost(words, many) for words in READING]
        repeat(many, 9)
        for words, small in zip(READING, before, strict=True):
            print_line(f"`{' '.join(words)}` on 10,000 records", small, reading_cost(words, many))
