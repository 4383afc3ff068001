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

    from provenbench.measure.grid import GridPoint
    from provenbench.records.evidence import Line
    from provenbench.records.record import Record
    from provenbench.report.bench_table import Timings
    from provenbench.report.text.displays import AnsweringFrame
    from provenbench.worker.functions import BenchTask

_Function = Callable[..., Any]
_Count = float | Callable[..., float]
_Path = str | os.PathLike[str]


def bench(
    functions: _Function | Mapping[str, _Function] | Sequence[_Function],
    inputs: _Function,
    reference: _Function,
    *,
    axes: Mapping[str, Iterable[Any]] | None = None,
    backward: bool = False,
    precision: str | Mapping[str, str] | None = None,
    flops: _Count | Mapping[str, _Count] | None = None,
    bytes: _Count | Mapping[str, _Count] | None = None,
    terms: _Count | None = None,
    tolerance: float | Mapping[str, float | Mapping[str, float]] | None = None,
    seconds: float = 0.2,
    cache: Literal["warm", "cold"] = "warm",
    clock: Literal["wall", "device"] | None = None,
    varies_inputs: bool = True,
    save: str | os.PathLike[str] | None = None,
) -> Timings:
    """Time functions side by side, and check the answer of every timed call.

    `inputs` takes a numpy generator and each of the `axes` by name. It returns a tuple of new
    arguments: numpy, PyTorch, JAX, CuPy or pyopencl arrays, and plain values. Each function returns
    an array or a tuple of arrays. So does `reference`, which may be an `nn.Module`. The reference
    gets the inputs widened to 64 bits, and in their own types if the bound needs its own error.

    `backward=True` also checks the gradients and times the backward pass. `precision`, such as
    `{"half": "bf16"}`, lets a function be as inexact as that format, and `tolerance` states a
    relative error bound in its place. `flops` or `bytes` count one call, and `terms` is the length
    of the longest sum; these three may be functions of the axes.

    Each function is sampled for `seconds`. `clock` decides the ratios; the default is the device's,
    where all have one. `varies_inputs=False` keeps the checks from trying other signs and scales
    than `inputs` gives. `save` is a folder to add the results to, as records of a study.

    Return a DataFrame with a row for each function and point. A function that is wrong or raises
    gets no time. The frame's method `plot` draws it, and `explain` profiles the functions.
    """
    from provenbench.analysis.compare.side_by_side import SideBySide, name_of
    from provenbench.measure import ad_hoc, grid
    from provenbench.measure.bench_tasks import BenchArguments, named_functions, require
    from provenbench.measure.in_process import Bench
    from provenbench.model.axes import PASS_AXIS
    from provenbench.model.errors import Problem
    from provenbench.report.bench_table import MeasuredPoint, Timings
    from provenbench.report.text import timings
    from provenbench.report.text.grids import PointTable, point_name
    from provenbench.report.text.progress import with_progress
    from provenbench.study import columns
    from provenbench.study.cases import COMPARATOR_AXIS

    named = named_functions(functions)
    require(0 <= seconds < math.inf, "`seconds` must be finite, and 0 or more")
    require(cache in ("warm", "cold"), f"`cache` is `warm` or `cold`, not `{cache}`")
    require(clock in (None, "wall", "device"), f"`clock` is `wall` or `device`, not `{clock}`")
    reserved = *timings.COLUMNS, *columns.FIXED, COMPARATOR_AXIS, PASS_AXIS
    arguments = BenchArguments(
        named, inputs, reference, flops, bytes, terms, tolerance, precision, varies_inputs, backward
    )
    tasks = list(arguments.tasks(grid.points_of({} if axes is None else axes, reserved)))
    try:
        folder = None if save is None else ad_hoc.lasting_study(Path(save).expanduser())
    except (Problem, OSError) as error:
        raise ValueError(f"`save`: {error}") from None
    measuring = Bench(named, seconds, cache, clock, folder)
    tables: list[list[Record]] = []
    for _, task in with_progress(tasks, lambda step: point_name(step[0].labels)):
        try:
            tables.append(measuring.records(task))
        except Exception as error:
            if not tables:  # at a later point, such as one that is too large, the rest is kept
                raise
            tables.append(measuring.failed(task, error))
        if folder:
            ad_hoc.store(folder, tables[-1])
    measured, passed = [], []
    for (point, task), compared in zip(tasks, SideBySide.for_each(tables), strict=True):
        measured.append(MeasuredPoint(point.values, PointTable(point.labels, compared)))
        passed.append((point, task, {name_of(side): side.median for side in compared.passed}))
    return Timings.showing(measured, functools.partial(_explain, named, passed, cache))


def _explain(
    functions: Mapping[str, _Function],
    measured: Sequence[tuple[GridPoint, BenchTask, Mapping[str, float]]],
    cache: Literal["warm", "cold"],
    names: Sequence[str],
    seconds: float | None,
    axes: Mapping[str, Any],
) -> AnsweringFrame:
    """Profile some of `bench`'s functions. Each point has the time of each that passed, in ms."""
    import dataclasses

    import pandas as pd

    from provenbench.measure.bench_tasks import require
    from provenbench.measure.explain.functions import explain_functions
    from provenbench.measure.grid import label_of
    from provenbench.model.errors import Problem, suggest
    from provenbench.report.text import explanations, profile_exports
    from provenbench.report.text.displays import AnsweringFrame
    from provenbench.report.text.grids import point_name

    wanted = {axis: label_of(value) for axis, value in axes.items()}
    chosen = [each for each in measured if wanted.items() <= each[0].labels.items()]
    require(bool(chosen), f"no point has {point_name(wanted)}")
    chosen = [each for each in chosen if each[2]]
    require(bool(chosen), "no function passed its check, so there is nothing to explain")
    require(seconds is None or 0 < seconds < math.inf, "`seconds` must be finite, and above 0")
    for name in names:
        hint = suggest(str(name), chosen[0][2])
        require(name in functions, f"no function is named `{name}`; {hint}")
        has_passed = all(name in passed for _, _, passed in chosen)
        require(has_passed, f"`{name}` was wrong or crashed, so it gets no profile")
    found = []
    for point, task, passed in chosen:
        some = {name: functions[name] for name in names or passed}
        try:
            at_point = explain_functions(some, task, cache, seconds, [passed[n] for n in some])
        except Problem as problem:
            raise RuntimeError(str(problem)) from None
        where = f" ({point_name(point.labels)})" if point.labels else ""
        found += [dataclasses.replace(each, case=each.case + where) for each in at_point]
    if failed := [case for case in found if case.failed]:
        raise RuntimeError(explanations.answer(failed[0]))
    rows = pd.DataFrame(profile_exports.as_dicts(found))
    return AnsweringFrame.shown_as(rows, list(map(explanations.display_of, found)))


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
