"""Fills the templates. Jinja escapes the page's text; its scripts only ever set `textContent`."""

import base64
import hashlib
import html
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from provenbench import __version__
from provenbench.report.page.contents import Contents
from provenbench.report.page.data import cases_data, page_data
from provenbench.report.text import exports, reproductions
from provenbench.report.text.answers import ranking_answer
from provenbench.report.text.systems import shared_facts
from provenbench.study.cases import with_short_hashes

_HERE = Path(__file__).parent
_SCRIPTS = ("elements", "tables", "cases", "bars", "lines", "charts", "ratios", "sections")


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
        "answer": ranking_answer,
        "verdict": reproductions.verdict_sentence,
        "reproduced": lambda found: exports.markdown_table(
            reproductions.HEADERS, reproductions.cells_of(found)
        ),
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
