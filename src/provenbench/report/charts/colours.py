"""Gives each comparator one colour, for every figure of a study."""

import collections
from collections.abc import Iterable

COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
"""Petroff's ten, which survive colour blindness (arXiv:2107.02270)."""


class Palette:
    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._uses = collections.Counter[str]()

    def colours(self, names: Iterable[str]) -> dict[str, str]:
        """Colour names that are drawn together. A new one gets the least used that is free."""
        names = list(dict.fromkeys(names))
        taken = {self._given[name] for name in names if name in self._given}
        for name in (name for name in names if name not in self._given):
            colour = min(COLOURS, key=lambda colour: (colour in taken, self._uses[colour]))
            self._given[name] = colour
            self._uses[colour] += 1
            taken.add(colour)
        return {name: self._given[name] for name in names}
