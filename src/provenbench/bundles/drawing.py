"""Derives a bundle's report and figures from its records and its config, and from nothing else.

Packing, `verify` and `report BUNDLE` all draw them here. The bundle's code is never loaded.
"""

import functools
import importlib.metadata
import os
import platform
from pathlib import Path

from provenbench import __version__
from provenbench.analysis.summary import rows_of, summary_of
from provenbench.bundles.index import Index
from provenbench.bundles.metadata import readme
from provenbench.files import shipped
from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import write_whole
from provenbench.files.layout import CONFIG
from provenbench.model.errors import Problem
from provenbench.records.evidence import Evidence
from provenbench.report.charts import import_seaborn_quickly
from provenbench.report.charts.chart import Chart
from provenbench.report.charts.study_charts import charts_of
from provenbench.report.page.contents import Contents, contents_from
from provenbench.report.page.rendering import as_html, as_markdown
from provenbench.report.text.footers import claims
from provenbench.study.config import Config, Target
from provenbench.study.document import Document
from provenbench.study.loading import Study

PAGE, FIGURES, README = "results/report.html", "results/figures", "README.md"
FOR_PAGE = ("report code", "python", "processor", "numpy", "pandas", "scipy", "jinja2")
"""The keys of `versions` on which the page's bytes depend. The figures depend on all of them."""
_REPORT_CODE = ("analysis", "bundles", "model", "records", "report", "study", "workloads")


def versions() -> dict[str, str]:
    """Return the versions of what draws reports here."""
    from matplotlib import ft2font

    code = [path_digest(shipped.PACKAGE / name) for name in _REPORT_CODE]
    libraries = ("numpy", "pandas", "scipy", "jinja2", "matplotlib", "seaborn", "pillow")
    return {
        "report code": digest([__version__, *code])[:12],
        "python": ".".join(platform.python_version_tuple()[:2]),
        "processor": platform.machine(),
        **{name: importlib.metadata.version(name) for name in libraries},
        "freetype": ft2font.__freetype_version__,
    }


class Drawing:
    """The report and the figures of one bundle."""

    def __init__(self, index: Index, evidence: Evidence, config_text: bytes) -> None:
        self._index, self._evidence = index, evidence
        self._study = _study_to_report(index, config_text)

    @functools.cached_property
    def _contents(self) -> Contents:
        return contents_from(self._study, self._evidence)

    def texts(self) -> dict[str, str]:
        """Return the page and the README, by their names in the bundle."""
        lines = claims(rows_of(summary_of(self._evidence.today)))
        return {PAGE: as_html(self._contents), README: readme(self._index.title, lines)}

    def figures(self, folder: Path) -> dict[str, tuple[Path, Chart]]:
        """Draw the figures into a folder. Return them by their names in the bundle."""
        import matplotlib.style

        import_seaborn_quickly()
        from provenbench.report.charts.figures import save

        drawn: dict[str, tuple[Path, Chart]] = {}
        for chart in charts_of(self._evidence.today, self._study):
            stem = chart.name.replace("%", "~")  # BagIt's readers disagree on a percent sign
            paths = [folder / f"{stem}.{suffix}" for suffix in chart.formats]
            with matplotlib.style.context("default"):  # not the user's `matplotlibrc`
                save(chart, paths)
            drawn |= {f"{FIGURES}/{path.name}": (path, chart) for path in paths}
        return drawn

    def write_report(self, folder: Path) -> None:
        """Write what `provenbench report` writes for a study."""
        import_seaborn_quickly()
        from provenbench.report.charts.figures import write_pdf

        write_whole(folder / "report.html", as_html(self._contents))
        write_whole(folder / "report.md", as_markdown(self._contents))
        write_pdf(self._contents.charts, self._index.title, folder / "report.pdf")
        self.figures(folder / "figures")


def _study_to_report(index: Index, config_text: bytes) -> Study:
    """Make a study that has only what a report reads: titles, checks, prices and `figures`."""
    document = Document(CONFIG)
    try:
        config = document.validate(document.parse(config_text), Config)
    except Problem:  # a later release's config may have other keys
        config = Config(workloads={})
    config.publication.title = index.title
    for name, price in index.prices.items():
        config.targets.setdefault(name, Target()).price = price
    return Study(Path(os.devnull), config, {}, document)
