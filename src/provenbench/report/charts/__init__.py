"""Results as charts, which seaborn and the page both draw."""

import importlib
import sys


def import_seaborn_quickly() -> None:
    """Import seaborn without the optional parts of scipy, which would double the time.

    No chart needs them. A user's program may, so only commands and jobs call this function.
    """
    hidden = {"scipy.stats", "scipy.cluster"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("seaborn")
    finally:
        for name in hidden:
            del sys.modules[name]
