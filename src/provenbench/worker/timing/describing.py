"""Describes a Python workload for its record."""

import ast
import contextlib
import inspect
import math
import numbers
import textwrap
import tokenize
from collections.abc import Callable
from typing import Any

from provenbench.files.digests import digest
from provenbench.model.axes import Value
from provenbench.model.measurement import NOT_HELD, Description
from provenbench.model.workload import Workload
from provenbench.worker.backends import Backend
from provenbench.worker.gate.references import is_shipped
from provenbench.worker.timing.clocks import Clock

_WITH_HOST_TIME = (
    "its device time may include some of the host's, since a call waits for the device or "
    "launches more than the driver can queue"
)


def describe(
    workload: Workload, backend: Backend, clock: Clock, notes: list[str], *, held: bool = True
) -> Description:
    """Return the part of a record's description that every Python workload has."""
    details: dict[str, Value] = {str(n): str(value) for n, value in workload.details().items()}
    if fault := clock.fault:
        details["device_clock"] = "dropped"
        notes = [*notes, f"the device's clock cannot be true ({fault}), so its times are dropped"]
    elif not held:
        details["device_clock"] = NOT_HELD
        notes = [*notes, _WITH_HOST_TIME]
    return {
        "flops": _number(workload.flops()),
        "bytes": _number(workload.bytes()),
        "operations": _number(workload.operations()),
        "columns": {str(n): _plain(v) for n, v in workload.extra_columns().items()},
        "details": details,
        "notes": notes,
        **backend.facts(),
    }


def _plain(number: Any) -> float:
    if not math.isfinite(number):
        raise ValueError(f"an extra column must be a finite number, not {number}")
    return int(number) if isinstance(number, numbers.Integral) else float(number)


def reference_digest(reference: Callable[..., object]) -> str | None:
    """Return a digest of a reference's code, since another reference means other work.

    A shipped reference has no digest, since it keeps its meaning across releases.
    """
    with contextlib.suppress(OSError, TypeError, SyntaxError, AttributeError, tokenize.TokenError):
        if not is_shipped(reference):
            code = getattr(reference, "forward", reference)  # of a module, its method
            source = textwrap.dedent(inspect.getsource(code))
            return digest(ast.unparse(ast.parse(source)))
    return None


def _number(count: Any) -> float | None:
    if count is not None and not 0 <= count < math.inf:
        raise ValueError(f"`flops` and `bytes` must return a finite count, not {count}")
    return None if count is None else float(count)
