"""An axis of a Python workload: what it accepts, and how text from the config becomes its value."""

from __future__ import annotations

import contextlib
import decimal
from collections.abc import Callable
from dataclasses import dataclass

from provenbench.model.errors import suggest

Value = str | int | float | bool
Reader = Callable[[str], Value]
"""Turns text into a value, or raises ValueError with a message for the user."""

PASS_AXIS, FORWARD, BACKWARD = "pass", "forward", "backward"
"""The axis that chooses between a workload's call and the backward pass of that call."""

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Axis:
    read: Reader
    default: Value | None = None


def whole_number(text: str) -> int:
    with contextlib.suppress(decimal.InvalidOperation):
        number = decimal.Decimal(text)
        if number.is_finite() and number.adjusted() < 100 and number == int(number):
            return int(number)
    raise ValueError(f"`{text}` is not a whole number")


def counting(text: str) -> int:
    """Read a positive whole number that fits a C `int`."""
    if not 0 < (number := whole_number(text)) < 2**31:
        raise ValueError(f"`{text}` is not between 1 and {2**31 - 1:,}")
    return number


def real_number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if abs(number := float(text)) < float("inf"):
            return number
    raise ValueError(f"`{text}` is not a finite number with a decimal point")


def truth(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"`{text}` is neither true nor false")
    return _BOOLEANS[text.lower()]


def one_of(*choices: Value, **spellings: Value) -> Reader:
    """Make a parser that accepts these choices in any letter case, and aliases for them."""

    def read(text: str) -> Value:
        if text.lower() in spellings:
            return spellings[text.lower()]
        for fold in (str, str.casefold):
            for choice in choices:
                if fold(str(choice)) == fold(text):
                    return choice
        raise ValueError(f"no such value `{text}`; {suggest(text, map(str, choices))}")

    return read


def as_typed(text: str) -> Value:
    """Parse text as a number only if that prints the same, so `3.10` and `010` stay text."""
    for kind in (whole_number, real_number):
        with contextlib.suppress(ValueError):
            if str(number := kind(text)) == text:
                return number
    return text


def as_text(value: object) -> str:
    """Format a value as it appears in the config and in the column `case`."""
    return str(value).lower() if isinstance(value, bool) else str(value)


READERS: dict[str, Reader] = {"int": whole_number, "float": real_number, "bool": truth, "str": str}
