"""A case's place in a figure that its workload designs."""

from collections.abc import Collection
from typing import NamedTuple


class Placement(NamedTuple):
    figure: tuple[str, ...]
    """The words that follow the workload's name, in the figure's title and file name."""
    across: int
    """How many panels the figure has in a row."""
    panel: str
    unit: str
    """The unit of the panel's throughput."""
    variables: tuple[str, ...]
    """The axes that may vary in the panel. The first names its bars if none does."""
    sizes: tuple[str, ...]
    """The variables that give lines instead of bars, where one of them varies alone."""
    own_axes: Collection[str]
    """Every axis of the workload. Any other is the user's, and goes into the labels."""
