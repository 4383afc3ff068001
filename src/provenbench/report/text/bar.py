"""A progress bar, and one that moves by the clock while work of a known length goes on."""

import sys
import threading
import time
from typing import NamedTuple, Self

from provenbench.report.text.terminal import printable

_WIDTH = 20
_REDRAW_S, _LOG_LINE_S = 0.5, 10


def bar_text(share: float) -> str:
    return f"{'█' * int(_WIDTH * share):░<{_WIDTH}} {share:4.0%}"


class _Step(NamedTuple):
    name: str
    start: float
    """With `end`, the step's place on the bar, from 0 to 1."""
    end: float
    began_s: float


class TimedBar:
    """Draws on standard error within its `with` block. A log gets a line now and then instead."""

    def __init__(self, seconds: float, weight: float) -> None:
        """The steps take about `seconds` together, and each takes its share of their `weight`."""
        self._seconds, self._weight, self._is_terminal = seconds, weight, sys.stderr.isatty()
        self._step = _Step("", 0, 0, time.monotonic())
        self._has_ended = threading.Event()
        self._thread = threading.Thread(target=self._draw)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._thread.join()
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def begin_step(self, name: str, weight: float) -> None:
        start = self._step.end
        self._step = _Step(printable(name), start, start + weight / self._weight, time.monotonic())

    def _draw(self) -> None:
        pause_s = _REDRAW_S
        while not self._has_ended.wait(pause_s):
            name, start, end, began_s = self._step
            share = min(0.99, end, start + (time.monotonic() - began_s) / self._seconds)
            line = f"  {bar_text(share)} {name}"
            text = f"\r{line[:79]}\x1b[K" if self._is_terminal else f"{line}\n"
            print(text, end="", file=sys.stderr, flush=True)
            pause_s = _REDRAW_S if self._is_terminal else _LOG_LINE_S
