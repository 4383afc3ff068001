"""Writes a study's tables, figures and report from the list of its current records.

In a sweep, each `write_` function is one rule's job. A command that measures nothing, such as
`import`, calls `update_outputs` instead, which takes less time than starting Snakemake.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from provenbench.analysis.summary import summary_of
from provenbench.bundles.lookup import published_evidence
from provenbench.files.disk import write_whole
from provenbench.files.layout import require_room, require_writable
from provenbench.files.ownership import signed
from provenbench.model.errors import Problem
from provenbench.records.evidence import Line, evidence_of, read_listing
from provenbench.report.charts import import_seaborn_quickly
from provenbench.report.charts.chart import Chart
from provenbench.report.charts.study_charts import charts_of
from provenbench.report.page.contents import Contents, contents_of
from provenbench.report.page.rendering import as_html, as_markdown
from provenbench.report.text.exports import as_csv
from provenbench.study.loading import Study
from provenbench.sweep import workfiles


def write_target_table(study: Study, target: str) -> None:
    write_whole(study.results.table(target), as_csv(summary_of(_listed_lines(study, target))))


def write_summary(study: Study) -> None:
    """Write the summary, and the list and the data of the figures that it makes."""
    results, lines = study.results, _listed_lines(study)
    summary = summary_of(lines)
    write_whole(results.summary, as_csv(summary))
    _write_charts(study, charts_of(lines, study, summary))
    # The table of a target that has left the config would go on calling its rows current.
    wanted = set(map(results.table, study.config.targets))
    results.remove_generated(set(results.folder.glob("targets/*.csv")) - wanted)


def _write_charts(study: Study, charts: Sequence[Chart]) -> None:
    """Write each chart's data and their list, and delete the figures whose data changed.

    Unchanged data is left untouched, so that its figure is not drawn again.
    """
    wanted = {_chart_path(study, chart.name): chart.to_json() for chart in charts}
    for path in (study.root / workfiles.CHART).parent.glob("*.json"):
        if wanted.get(path) != path.read_text("utf-8"):
            study.results.remove_generated(_figure_paths(study, path.stem, ("png", "svg", "pdf")))
            path.unlink()
    for path, text in wanted.items():
        if not path.exists():
            write_whole(path, text)
    write_whole(study.root / workfiles.FIGURE_LIST, json.dumps(workfiles.figure_list(charts)))


def write_figure(chart_path: Path, paths: Sequence[Path]) -> None:
    """Draw a chart's stored data into each path, in the format of its suffix."""
    import_seaborn_quickly()
    from provenbench.report.charts.figures import save

    save(Chart.from_json(chart_path.read_text("utf-8")), paths)


def write_page(study: Study) -> None:
    write_whole(study.results.report, signed(as_html(_report_contents(study))))


def write_documents(study: Study) -> None:
    """Write the report as Markdown, and its figures as one PDF."""
    import_seaborn_quickly()
    from provenbench.report.charts.figures import write_pdf

    contents, (markdown, pdf) = _report_contents(study), _document_paths(study)
    write_whole(markdown, signed(as_markdown(contents)))
    write_pdf(contents.charts, study.title, pdf)


def update_outputs(study: Study, *, documents: bool = False) -> None:
    """Write the tables, figures and page that are out of date. The caller holds the study's lock.

    It leaves the files as the rules would, so the next sweep has nothing to write again.
    With `documents`, it also updates the Markdown and the PDF.
    """
    require_writable(study.root)
    require_room(study.root)
    try:
        _update_outputs(study, documents)
    except Problem as problem:
        message = f"{problem}\nThe tables, figures and report could not be updated"
        raise type(problem)(message) from None


def _update_outputs(study: Study, documents: bool) -> None:
    results, today = study.results, evidence_of(study, everything=False).today
    results.require_outputs_replaceable(study.config.targets)
    results.require_replaceable(_document_paths(study) if documents else [])
    rewritten = set()
    for target in (None, *study.config.targets):
        if not workfiles.is_listed(study, today, target):
            workfiles.write_listing(study, today, target)
            rewritten.add(workfiles.listing_path(study, target))

    def is_stale(source: Path, *outputs: Path) -> bool:
        if source in rewritten or not all(path.exists() for path in (source, *outputs)):
            return True
        return any(path.stat().st_mtime_ns < source.stat().st_mtime_ns for path in outputs)

    for target in study.config.targets:
        if is_stale(workfiles.listing_path(study, target), results.table(target)):
            write_target_table(study, target)
    listing = workfiles.listing_path(study)
    has_charts = all(_chart_path(study, n).exists() for n in workfiles.read_figure_list(study.root))
    if not has_charts or is_stale(listing, results.summary, study.root / workfiles.FIGURE_LIST):
        write_summary(study)
    if is_stale(listing, results.report):
        write_page(study)
    for name, figure in workfiles.read_figure_list(study.root).items():
        paths = _figure_paths(study, name, figure["formats"])
        if is_stale(_chart_path(study, name), *paths):
            results.require_replaceable(paths)
            write_figure(_chart_path(study, name), paths)
    if documents and is_stale(listing, *_document_paths(study)):
        write_documents(study)


def _listed_lines(study: Study, target: str | None = None) -> list[Line]:
    return read_listing(study, workfiles.stored_listing(study, target))


def _report_contents(study: Study) -> Contents:
    return contents_of(study, _listed_lines(study), published_evidence(study))


def _chart_path(study: Study, name: str) -> Path:
    return study.root / workfiles.CHART.format(figure=name)


def _figure_paths(study: Study, name: str, formats: Sequence[str]) -> list[Path]:
    return [study.results.figures / f"{name}.{suffix}" for suffix in formats]


def _document_paths(study: Study) -> tuple[Path, Path]:
    return study.results.report.with_suffix(".md"), study.results.report.with_suffix(".pdf")
