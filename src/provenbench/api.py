"""The functions that `import provenbench` offers: `bench`, and results as pandas frames.

Workloads import `provenbench` where there is no pandas, so every import waits for a call.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd
    from numpy.random import Generator

    from provenbench.records.evidence import Line
    from provenbench.report.text.displays import AnsweringFrame
    from provenbench.report.text.timings import Timings
    from provenbench.worker.functions import BenchTask

_Function = Callable[..., Any]
_Path = str | os.PathLike[str]


def bench(
    functions: _Function | Mapping[str, _Function] | Sequence[_Function],
    inputs: Callable[[Generator], Any],
    reference: _Function,
    *,
    flops: float | None = None,
    bytes: float | None = None,
    terms: int | None = None,
    tolerance: float | None = None,
    seconds: float = 0.2,
    cache: Literal["warm", "cold"] = "warm",
    clock: Literal["wall", "device"] | None = None,
    varies_inputs: bool = True,
    save: str | os.PathLike[str] | None = None,
) -> Timings:
    """Time functions side by side, and check the answer of every timed call.

    `inputs` takes a numpy generator, and returns a tuple of new arguments: numpy, PyTorch, CuPy or
    pyopencl arrays, and plain values. Each function returns an array or a tuple of arrays. So does
    `reference`, which gets the inputs widened to 64 bits.

    `flops` or `bytes` count one call. `terms` is the length of the longest sum, if over 256, and
    `tolerance` a relative error bound in place of the default. Each function is sampled for
    `seconds`. `clock` decides the ratios; the default is the device's, where all have one.
    `varies_inputs=False` keeps the checks from trying other signs and scales than `inputs` gives.
    `save` is a folder to add the results to, as records of a study.

    Return a DataFrame with a row for each function. One that is wrong or raises gets no time.
    Its method `explain` profiles the functions.
    """
    from provenbench.analysis.compare.side_by_side import SideBySide, name_of
    from provenbench.measure import ad_hoc
    from provenbench.measure.in_process import measure_functions
    from provenbench.model.errors import Problem
    from provenbench.report.text.timings import Timings
    from provenbench.worker.functions import BenchTask

    named = _named(functions)
    _require(callable(inputs), "`inputs` must be a function, as in `lambda rng: (x, y)`", TypeError)
    _require(callable(reference), "`reference` must be a function", TypeError)
    for name, value in ("flops", flops), ("bytes", bytes), ("terms", terms), ("seconds", seconds):
        _require(value is None or 0 <= value < math.inf, f"`{name}` must be finite, and 0 or more")
    _require(tolerance is None or 0 <= tolerance < 1, "`tolerance` is relative: from 0 to under 1")
    _require(cache in ("warm", "cold"), f"`cache` is `warm` or `cold`, not `{cache}`")
    _require(clock in (None, "wall", "device"), f"`clock` is `wall` or `device`, not `{clock}`")
    task = BenchTask(inputs, reference, flops, bytes, terms, tolerance, varies_inputs)
    try:
        folder = None if save is None else ad_hoc.lasting_study(Path(save).expanduser())
    except (Problem, OSError) as error:
        raise ValueError(f"`save`: {error}") from None
    records = measure_functions(named, task, seconds, cache, clock, folder)
    if folder:
        ad_hoc.store(folder, records)
    compared = SideBySide(records)
    times_ms = {name_of(side): side.median for side in compared.passed}
    return Timings.showing(compared, functools.partial(_explain, named, times_ms, task, cache))


def _explain(
    functions: Mapping[str, _Function],
    passed: Mapping[str, float],
    task: BenchTask,
    cache: Literal["warm", "cold"],
    names: Sequence[str],
    seconds: float | None,
) -> AnsweringFrame:
    """Profile some of `bench`'s functions. `passed` has the time of each that passed, in ms."""
    import pandas as pd

    from provenbench.measure.explain.functions import explain_functions
    from provenbench.model.errors import Problem, suggest
    from provenbench.report.text import explanations, profile_exports
    from provenbench.report.text.displays import AnsweringFrame

    _require(bool(passed), "no function passed its check, so there is nothing to explain")
    for name in names:
        _require(name in functions, f"no function is named `{name}`; {suggest(str(name), passed)}")
        _require(name in passed, f"`{name}` was wrong or crashed, so it gets no profile")
    _require(seconds is None or 0 < seconds < math.inf, "`seconds` must be finite, and above 0")
    try:
        chosen = {name: functions[name] for name in names or passed}
        found = explain_functions(chosen, task, cache, seconds, [passed[name] for name in chosen])
    except Problem as problem:
        raise RuntimeError(str(problem)) from None
    if failed := [case for case in found if case.failed]:
        raise RuntimeError(explanations.answer(failed[0]))
    rows = pd.DataFrame(profile_exports.as_dicts(found))
    return AnsweringFrame.shown_as(rows, list(map(explanations.display_of, found)))


def _named(functions: Any) -> dict[str, _Function]:
    if isinstance(functions, Mapping):
        pairs = [(str(name), function) for name, function in functions.items()]
    else:
        listed = functions if isinstance(functions, list | tuple) else [functions]
        pairs = [(getattr(f, "__name__", type(f).__name__), f) for f in listed]
    named = dict(pairs)
    _require(bool(named), "there is no function to time")
    _require(len(named) == len(pairs), "two functions have one name; pass a dict that names them")
    for name, function in named.items():
        _require(callable(function), f"`{name}` is not a function", TypeError)
    return named


def _require(holds: bool, message: str, error: type[Exception] = ValueError) -> None:
    if not holds:
        raise error(message)


def load_results(
    path: _Path, all: bool = False, *, configfile: _Path | None = None
) -> pd.DataFrame:
    """Return the rows of `provenbench results` for a study's folder, or for a bundle.

    `all` adds the historical and excluded records, and `configfile` acts as `--configfile`.
    """
    import pandas as pd

    from provenbench.analysis.summary import NUMERIC, summary_of, table_of
    from provenbench.study.columns import OF_SCALING

    summary = summary_of(_lines(Path(path), all, configfile))
    table = table_of(summary).infer_objects()
    extras = {name for columns in summary["extras"] for name in columns}
    extras |= {*OF_SCALING} & {*table}
    absent = [name for name in (*NUMERIC, *extras) if table[name].isna().all()]
    dates = pd.to_datetime(table["date"], format="ISO8601", utc=True)
    return table.astype(dict.fromkeys(absent, float)).assign(date=dates.dt.as_unit("us"))


def load_samples(
    path: _Path, all: bool = False, *, configfile: _Path | None = None
) -> pd.DataFrame:
    """Return a row for each sample behind `load_results`, which it joins by `id` and `metric`.

    The columns are `id`, `workload`, `case`, `target`, `metric`, `process` and `value`.
    """
    from provenbench.analysis.summary import samples_of
    from provenbench.analysis.totals import with_totals

    samples = samples_of(with_totals(_lines(Path(path), all, configfile)))
    return samples.reset_index(drop=True).infer_objects()


def _lines(path: Path, everything: bool, configfile: _Path | None) -> Iterable[Line]:
    from provenbench.bundles.verifying import verified
    from provenbench.model.errors import Problem
    from provenbench.records.evidence import lines_of
    from provenbench.study.loading import load_study
    from provenbench.study.request import Overrides

    if not path.exists():
        raise Problem(f"no such study folder or bundle `{path}`")
    if path.is_dir():
        overrides = Overrides((str(Path(configfile).absolute()),) if configfile else ())
        return lines_of(load_study(path, overrides), everything=everything)
    if configfile:
        raise Problem(f"{path}: a bundle's rows are fixed, so it takes no `configfile`")
    with verified(path) as bundle:
        return [*bundle.evidence.today, *(bundle.evidence.others if everything else [])]
