"""Fills the templates. Jinja escapes the page's text; its scripts only ever set `textContent`."""

import base64
import hashlib
from pathlib import Path

import jinja2

from provenbench import __version__
from provenbench.report import exports
from provenbench.report.contents import Contents
from provenbench.report.page.data import page_data

_HERE = Path(__file__).parent
_SCRIPTS = ("elements.js", "tables.js", "charts.js", "ratios.js", "rooflines.js", "sections.js")


def _template(name: str, *, autoescape: bool) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=autoescape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"text": exports.markdown_text, "table": exports.as_markdown}
    return environment.get_template(name)


def _shared(contents: Contents) -> dict[str, object]:
    systems = contents.systems
    facts = dict.fromkeys(fact for system in systems.values() for fact in system)
    lines = {fact: [system.get(fact, "") for system in systems.values()] for fact in facts}
    about = {"title": contents.study.title, "publication": contents.study.config.publication}
    return dict(about, report=contents, systems=list(systems), facts=lines, version=__version__)


def as_html(contents: Contents) -> str:
    """Return the report as one page that needs no other file."""
    script = "\n".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)
    return _template("report.html", autoescape=True).render(
        _shared(contents),
        data=page_data(contents),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def as_markdown(contents: Contents) -> str:
    return _template("report.md", autoescape=False).render(_shared(contents))
