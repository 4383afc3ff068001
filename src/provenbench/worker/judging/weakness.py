"""Finds a problem whose answer hardly depends on its inputs and weights."""

from collections.abc import Mapping
from typing import Any

import torch

from provenbench.worker.judging.answers import Answer
from provenbench.worker.judging.bounds import Bound


class _Common:
    """The values that are within the bound on every trial so far."""

    def __init__(self) -> None:
        self._ranges: list[tuple[Any, Any]] = []

    def add(self, low: Any, high: Any) -> None:
        self._ranges.append((low, high))

    def __bool__(self) -> bool:
        if len(self._ranges) < 2:
            return False
        lows, highs = map(torch.stack, zip(*self._ranges, strict=True))
        return bool((lows.amax(0) <= highs.amin(0)).all())


class Weakness:
    def __init__(self) -> None:
        self._of_all, self._of_own = _Common(), _Common()

    def add(self, answer: Answer, bounds: Mapping[str, Bound], *, is_own: bool) -> None:
        ranges = (answer.expected[name].allowed(bound) for name, bound in bounds.items())
        low, high = map(torch.cat, zip(*ranges, strict=True))
        for common in (self._of_all, self._of_own) if is_own else (self._of_all,):
            common.add(low, high)

    @property
    def notes(self) -> list[str]:
        if self._of_all:
            return ["the problem is weak: a constant passes it, on every input that was tried"]
        if self._of_own:
            return ["the problem is weak: a constant passes on its own inputs, which are timed"]
        return []
