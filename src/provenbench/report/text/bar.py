"""A progress bar, and one that moves by the clock while work of a known length goes on."""

import sys
import threading
import time
from typing import Self

from provenbench.report.text.terminal import printable

_WIDTH = 20
_REDRAW_S, _LOG_LINE_S = 0.5, 10


def bar_text(share: float) -> str:
    return f"{'█' * int(_WIDTH * share):░<{_WIDTH}} {share:4.0%}"


class TimedBar:
    """Draws on standard error within its `with` block. A log gets a line now and then instead."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._step, self._is_terminal = seconds, "", sys.stderr.isatty()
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

    def name_step(self, step: str) -> None:
        self._step = printable(step)

    def _draw(self) -> None:
        began, pause_s = time.monotonic(), _REDRAW_S
        while not self._has_ended.wait(pause_s):
            line = (
                f"  {bar_text(min(0.99, (time.monotonic() - began) / self._seconds))} {self._step}"
            )
            text = f"\r{line[:79]}\x1b[K" if self._is_terminal else f"{line}\n"
            print(text, end="", file=sys.stderr, flush=True)
            pause_s = _REDRAW_S if self._is_terminal else _LOG_LINE_S
