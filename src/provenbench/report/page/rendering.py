"""Fills the templates. Jinja escapes the page's text; its scripts only ever set `textContent`."""

import base64
import hashlib
import html
import math
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from provenbench import __version__
from provenbench.analysis.compare.comparison import Comparison
from provenbench.analysis.points import grouped
from provenbench.model.numerals import rounded
from provenbench.report.charts.chart import Chart, Mark, Panel, Series
from provenbench.report.charts.figure_plan import MOST_BARS
from provenbench.report.charts.scales import COLOURS, named_scale, value_scale
from provenbench.report.page.contents import Contents
from provenbench.report.page.data import cases_data, page_data
from provenbench.report.text import answers, comparisons, exports
from provenbench.report.text.answers import CLAIM_HEADERS, claim_cells
from provenbench.report.text.context import claims, shared_facts, system_table
from provenbench.report.text.wording import percent
from provenbench.study.cases import spaced, with_short_hashes

_HERE = Path(__file__).parent
_SCRIPTS = ("elements", "tables", "cases", "bars", "lines", "charts", "ratios", "sections")
_COMPARISON_SCRIPTS = ("elements", "bars", "charts", "comparison")
_VERDICT_COLOURS = {"worse": 2, "better": 0, "same": 8, "inconclusive": 1}
"""Each verdict's place in `COLOURS`."""


def _render(name: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "text": exports.markdown_text,
        "table": exports.as_markdown,
        "short": with_short_hashes,
        "prose": with_short_hashes if values.get("has_ticks") else _with_code,
        "shared": shared_facts,
        "answer": answers.ranking_answer,
        "verdict": answers.verdict_sentence,
        "reproduced": lambda items: exports.markdown_table(CLAIM_HEADERS, claim_cells(items)),
    }
    return environment.get_template(name).render(values, version=__version__)


def rendered_page(name: str, scripts: Sequence[str], **values: object) -> str:
    """Fill a page's template, with its scripts inline and the hash that allows them to run."""
    script = "\n".join((_HERE / f"{stem}.js").read_text("utf-8") for stem in scripts)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _render(name, script=script, script_hash=script_hash, **values)


def _report_values(contents: Contents) -> dict[str, object]:
    return {
        "report": contents,
        "title": contents.study.title,
        "publication": contents.study.config.publication,
        # Where a user's name has a backtick, nothing can tell it from those around code.
        "has_ticks": any("`" in point.name + point.row.target for point in contents.points),
    }


def _with_code(sentence: str) -> Markup:
    escaped = html.escape(with_short_hashes(sentence))
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escaped))


def as_html(contents: Contents) -> str:
    """Return the report as one page that needs no other file."""
    data, cases = page_data(contents), cases_data(contents.study, contents.points)
    values = _report_values(contents)
    return rendered_page("report.html", _SCRIPTS, data=data, cases=cases, **values)


def as_markdown(contents: Contents) -> str:
    return _render("report.md", **_report_values(contents))


def comparison_html(
    tables: Sequence[Sequence[Comparison]], names: Sequence[str], threshold: float
) -> str:
    """Return the page of `compare --report`. `names` are A's, then those of each table's B."""
    baseline, *candidates = names = list(map(with_short_hashes, names))
    sections = [
        {
            "name": name,
            "differs": comparisons.what_differs(table),
            "answer": comparisons.answer_sentence(table, (baseline, name), threshold),
            "rows": comparisons.filled_columns(table),
            "sentences": list(comparisons.sentences(table)),
        }
        for name, table in zip(candidates, tables, strict=True)
    ]
    charts = (_ratio_chart(t, baseline, name) for name, t in zip(candidates, tables, strict=True))
    sides = {f"A ({baseline})": [item.a for table in tables for item in table]}
    sides |= {f"B ({n})": [item.b for item in t] for n, t in zip(candidates, tables, strict=True)}
    systems = {
        f"{side} on {target}": facts
        for side, points in sides.items()
        for target, facts in system_table([point.entry for point in points if point]).items()
    }
    return rendered_page(
        "comparison.html",
        _COMPARISON_SCRIPTS,
        title=f"{', '.join(candidates)} against {baseline}",
        baseline=baseline,
        threshold=percent(threshold),
        sections=sections,
        numeric=comparisons.NUMERIC,
        side_systems=systems,
        data={"rows": [], "charts": [chart and vars(chart) for chart in charts]},
    )


def _ratio_chart(table: Sequence[Comparison], baseline: str, candidate: str) -> Chart | None:
    """Chart the ratios with a panel for each metric, or the largest changes if they are many."""
    ratios = [item for item in table if item.outcome.ratio]
    by_change = sorted(ratios, key=lambda item: -abs(math.log(item.outcome.ratio or 1)))
    if not (shown := ratios if len(ratios) <= MOST_BARS else by_change[:MOST_BARS]):
        return None
    verdicts = [v for v in _VERDICT_COLOURS if any(item.outcome.verdict == v for item in shown)]
    series = [
        Series(v, COLOURS[_VERDICT_COLOURS[v]], list(_VERDICT_COLOURS).index(v)) for v in verdicts
    ]
    metrics = grouped(shown, lambda item: (item.either.row.metric, item.either.row.better))
    has_several_targets = len(set(map(comparisons.targets_of, shown))) > 1

    def label(item: Comparison) -> str:
        where = f" on {comparisons.targets_of(item)}" if has_several_targets else ""
        return spaced(comparisons.case_of(item)) + where

    def mark(place: int, item: Comparison) -> Mark:
        ratio, low, high, verdict, _ = item.outcome
        text, hollow = rounded(ratio, 4), verdict == "inconclusive"
        return Mark(verdicts.index(verdict), place, ratio, low, high, text, hollow)

    panels = []
    for (metric, better), items in metrics.items():
        values = [1.0, *(value for item in items for value in item.outcome[:3] if value)]
        cases = named_scale("", list(map(label, items)))
        scale = value_scale(f"{metric}, B/A ({better or 'neither'} is better)", values, log=True)
        marks = [mark(place, item) for place, item in enumerate(items)]
        panels.append(Panel("", "dots", cases, scale, marks, [], []))
    footer = ["Each line is the interval that the verdict rests on."]
    if len(shown) < len(ratios):
        footer.append(f"These are the {len(shown)} largest changes of {len(ratios):,}.")
    footer += claims(point.row for item in shown for point in (item.a, item.b) if point)
    subtitle = f"B is {candidate}, A is {baseline}"
    return Chart("ratios", None, "B/A", subtitle, True, series, panels, footer, reference=1)
