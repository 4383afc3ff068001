"""Expands Slurm's lists of nodes, such as `gpu[01-04,07],login`."""

import itertools
import math
import re

MAX_NODES = 10_000
_BRACKETS = re.compile(r"\[([^][]*)]")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


def nodes_in(text: str) -> list[str]:
    """Return the names in a list of nodes. Raise ValueError with a message for the user."""
    nodes: list[str] = []
    for pattern in re.findall(r"(?:\[[^][]*]|[^,\s])+", text):
        pieces = _BRACKETS.split(pattern)  # the odd ones were in brackets
        if not re.fullmatch(r"[\w.-]*", "".join(pieces[::2]), re.ASCII):
            raise ValueError(f"`{pattern}` is neither a node's name nor a range like `gpu[01-16]`")
        if pattern.isdigit():
            raise ValueError(f"`{pattern}` is no node's name; for a count of nodes, use `nodes`")
        choices = [_numbers(piece) if n % 2 else [piece] for n, piece in enumerate(pieces)]
        if len(nodes) + math.prod(map(len, choices)) > MAX_NODES:
            raise ValueError(f"past the limit of {MAX_NODES:,} nodes")
        nodes += map("".join, itertools.product(*choices))
    if not nodes:
        raise ValueError("expected the name of a node here")
    return nodes


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        match = _RANGE.fullmatch(part.strip())
        if not match or (last := int(match[2] or match[1])) < (first := int(match[1])):
            raise ValueError(f"`{part}` is not a number or a rising range, such as `01-16`")
        if len(numbers) + last - first >= MAX_NODES:
            raise ValueError(f"past the limit of {MAX_NODES:,} nodes")
        numbers += (f"{number:0{len(match[1])}}" for number in range(first, last + 1))
    return numbers
