"""Brings the tables, figures and report up to date with the records."""

from pathlib import Path

from provenbench.analysis.rows import Row, study_rows, target_rows
from provenbench.files.digests import path_digest
from provenbench.files.disk import write_whole
from provenbench.records import merged
from provenbench.records.exclusions import exclusions
from provenbench.records.store import Store
from provenbench.report.charts import charts_of
from provenbench.report.made import data_digest, write_table
from provenbench.study.loading import Study


def write_target_table(study: Study, target: str) -> None:
    write_table(study.results, study.results.table(target), target_rows(study, target))


def write_tables(study: Study) -> None:
    results = study.results
    for target in study.config.targets:
        write_target_table(study, target)
    write_table(results, results.summary, study_rows(study))
    kept = {results.table(target) for target in study.config.targets}
    for path in set(results.folder.glob("targets/*.csv")) - kept:
        path.unlink()  # it would go on calling its rows current


def write_figures(study: Study) -> None:
    results, charts = study.results, charts_of(study_rows(study))
    wanted = {path for chart in charts for path in chart.paths(results)}
    for path in set(results.figures.glob("*")) - wanted:
        if results.made_from(path).exists():  # ours, and its rows are gone
            path.unlink()
    if stale := [chart for chart in charts if not chart.is_drawn(results)]:
        from provenbench.report.figures import draw_all

        draw_all(stale, results)


def has_report(study: Study, rows: list[Row]) -> bool:
    """`rows` are today's."""
    return study.results.is_made_from(study.results.report, _report_digest(study, rows))


def _report_digest(study: Study, rows: list[Row]) -> str:
    """Records never change, so the names of the earlier ones are enough."""
    results = study.results
    stores = [Store(results), *(origin.store(results) for origin in merged.origins(study).values())]
    facts = {
        "ids": [sorted(store.ids()) for store in stores],
        "excluded": {name: note.reason for name, note in exclusions(results).items()},
        "config": study.config.model_dump(include={"targets", "publication"}),
        "prices": merged.prices(study),
        "design": path_digest(Path(__file__).with_name("page")),
    }
    return data_digest([facts, *rows])


def write_report(study: Study) -> None:
    results, rows = study.results, study_rows(study)
    if not has_report(study, rows):
        from provenbench.report.contents import contents_of
        from provenbench.report.page.rendering import as_html

        write_whole(results.report, as_html(contents_of(study)))
        write_whole(results.made_from(results.report), _report_digest(study, rows))


def write_all(study: Study) -> None:
    write_tables(study)
    write_figures(study)
    write_report(study)
