"""Results as pandas frames.

Workloads import `provenbench` where there is no pandas, so every import waits for a call.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from provenbench.records.evidence import Line

_Path = str | os.PathLike[str]


def load_results(
    path: _Path, all: bool = False, *, configfile: _Path | None = None
) -> pd.DataFrame:
    """Return the rows of `provenbench results` for a study's folder, or for a bundle.

    `all` adds the historical and excluded records, and `configfile` acts as `--configfile`.
    """
    import pandas as pd

    from provenbench.analysis.summary import NUMERIC, summary_of, table_of

    summary = summary_of(_lines(Path(path), all, configfile))
    table = table_of(summary).infer_objects()
    extras = {name for own in summary["extras"] for name in own}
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
