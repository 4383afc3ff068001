"""The files that describe a bundle: its index, README, citation, RO-Crate and pip requirements."""

import functools
import importlib.metadata
import json
import mimetypes
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Literal

import yaml
from pydantic import Field

from provenbench import __version__
from provenbench.analysis.points import grouped
from provenbench.files.layout import slug
from provenbench.files.versioned import Stored
from provenbench.model.facts import package_use
from provenbench.records.evidence import Entry, Evidence, Gap, Listed
from provenbench.records.record import Record
from provenbench.records.store import Exclusion
from provenbench.report.text.exports import markdown_text
from provenbench.report.text.terminal import printable
from provenbench.study.config import Publication

INDEX = "bundle.json"
TODAY_TABLE, FULL_TABLE = "results/summary.csv", "results/all.csv"


def record_name(record_id: str) -> str:
    return f"results/records/{record_id}.json"


class Withheld(Stored):
    """A file that the workloads need, but that the bundle leaves out."""

    sha256: str | None
    """None if the file is small enough to be guessed from its hash, or may hold a secret."""
    why: str

    def line(self, name: str) -> str:
        digest = f", SHA-256 {self.sha256}" if self.sha256 else ""
        return f"Not in the bundle ({self.why}): {name}{digest}"


class Index(Stored):
    format: Literal[1] = 1
    statistics: int
    provenbench: str
    title: str
    today: list[Listed | Gap]
    others: list[Listed]
    exclusions: list[Exclusion]
    own_targets: list[str]
    """The targets that the publisher measured. The others were merged or imported."""
    prices: dict[str, float]
    withheld: dict[str, Withheld]
    redacted: list[str]
    """The config's keys from which a credential was taken out."""
    stand_ins: list[str] = Field(default_factory=list)
    """Files of a build's source that are unpacked empty, since only their names were used."""
    rewritten: list[str] = Field(default_factory=list)
    """The config's keys and the text files that have `~` in place of the home folder's path."""
    drawn_with: dict[str, str] = Field(default_factory=dict)
    """The versions of the software that drew the report and the figures. Old bundles lack it."""

    @property
    def listed(self) -> list[Listed]:
        return [line for line in self.today if isinstance(line, Listed)] + self.others

    def evidence(self, records: Mapping[str, Record]) -> Evidence:
        why = {note.id: note.reason for note in self.exclusions}
        today = [x if isinstance(x, Gap) else x.entry(records, why.get(x.id)) for x in self.today]
        return Evidence(today, [line.entry(records, why.get(line.id)) for line in self.others])


REQUIREMENTS = "requirements"
_RO_CRATE = "https://w3id.org/ro/crate/1.1"
_VERSION = re.compile(r"([\w.!]+)(\+[\w.]+)?")
_README = """# {title}

Benchmark results with their evidence, made by provenbench {version}. Each figure is a claim about
the hardware, driver and date in its row, and about nothing else.

{claims}

| path | what |
| --- | --- |
| `results/summary.csv`, `results/all.csv` | the current rows; and these with all earlier ones |
| `results/report.html`, `results/figures/` | the same, to look at |
| `results/records/` | a file for each result, with raw samples and provenance |
| `study/` | the config, locks, sources and input files |
| `requirements/` | for pip: the packages of each target that ran on `host`, if any did |
| `shipped/` | the sources of the workloads that come with provenbench |

    provenbench verify BUNDLE.zip          # offline; runs nothing from the bundle
    provenbench report BUNDLE.zip          # draws the report anew from the records
    provenbench reproduce BUNDLE.zip DIR   # runs its code on your own device
"""


def readme(title: str, claims: list[str]) -> str:
    lines = "\n".join(f"- {markdown_text(claim)}" for claim in claims)
    return _README.format(title=markdown_text(title), version=__version__, claims=lines)


def describing_files(
    publication: Publication, title: str, day: str, claims: list[str], names: Iterable[str]
) -> dict[str, bytes]:
    description = publication.description or f"Benchmark results on {'; '.join(claims)}"
    citation = {
        "cff-version": "1.2.0",
        "message": "If you use these results, please cite them with these metadata.",
        "type": "dataset",
        "title": title,
        "abstract": description,
        "authors": [{"name": name} for name in dict.fromkeys(publication.authors or ["anonymous"])],
        "date-released": day,
    }
    if identifier := _spdx_identifier(publication.license):
        citation["license"] = identifier
    elif publication.license:
        citation["message"] = f"{citation['message']} Their licence: {publication.license}"
    files = {"CITATION.cff": yaml.safe_dump(citation, sort_keys=False, allow_unicode=True)}
    about = {"name": title, "description": description, "datePublished": day}
    crate = _crate(publication, about, [*names, *files])
    files["ro-crate-metadata.json"] = json.dumps(crate, indent=1, ensure_ascii=False)
    return {name: text.encode() for name, text in files.items()}


def _spdx_identifier(licence: str | None) -> str | None:
    """Find a licence in SPDX's list of May 2021, which is all that CFF 1.2.0's schema accepts."""
    known = Path(__file__).with_name("spdx_licences.txt").read_text("utf-8").split()
    return next((name for name in known if name.lower() == (licence or "").lower()), None)


def _crate(publication: Publication, about: dict[str, str], names: list[str]) -> dict[str, object]:
    types = mimetypes.MimeTypes()  # Python's own table, which no machine's settings change
    files = [
        {"@id": urllib.parse.quote(name), "@type": "File", "name": name}
        | {"encodingFormat": types.guess_type(name)[0] or "application/octet-stream"}
        for name in sorted(names)
    ]
    authors = [
        {"@id": f"#author-{number}", "@type": "Person", "name": name}
        for number, name in enumerate(publication.authors, 1)
    ]
    named, identifier = publication.license, _spdx_identifier(publication.license)
    licence = {"@id": f"https://spdx.org/licenses/{identifier}" if identifier else "#licence"}
    tool = {"@id": "#provenbench"}
    descriptor = {"@id": "ro-crate-metadata.json", "@type": "CreativeWork"}
    return {
        "@context": f"{_RO_CRATE}/context",
        "@graph": [
            descriptor | {"conformsTo": {"@id": _RO_CRATE}, "about": {"@id": "./"}},
            {
                "@id": "./",
                "@type": "Dataset",
                **about,
                "license": licence,
                "author": [{"@id": author["@id"]} for author in authors],
                "hasPart": [{"@id": file["@id"]} for file in files],
                "mentions": {"@id": "#sweep"},
            },
            licence | {"@type": "CreativeWork", "name": named or "No licence was stated"},
            tool | {"@type": "SoftwareApplication", "name": "provenbench", "version": __version__},
            {
                "@id": "#sweep",
                "@type": "CreateAction",
                "name": "The benchmark sweep",
                "instrument": tool,
                "object": {"@id": "study/config/config.yaml"},
                "result": {"@id": "results/summary.csv"},
                "endTime": about["datePublished"],
            },
            *authors,
            *files,
        ],
    }


def requirement_files(evidence: Evidence, own_targets: list[str]) -> dict[str, str]:
    """Return a pip requirements file for each `host` target, whose packages no lock pins."""
    current = (entry for entry in evidence.entries if entry.evidence == "current")
    on_host = (entry for entry in current if not entry.record.provenance.get("lock"))
    files = {}
    for target, entries in grouped(on_host, lambda entry: entry.target).items():
        if lines := list(_requirement_lines(entries, is_measured_here=target in own_targets)):
            heading = f"# What the target {target} used: pip install -r THIS_FILE"
            text = "".join(f"{printable(line)}\n" for line in (heading, *lines))
            files[f"{REQUIREMENTS}/{slug(target).replace('%', '~')}.txt"] = text
    return files


def _requirement_lines(entries: list[Entry], *, is_measured_here: bool) -> Iterator[str]:
    uses = {use: v for entry in entries for use, v in entry.record.uses.items() if v}
    if is_measured_here:
        uses = _installed_here(uses) | uses
    for use, version in sorted(uses.items()):
        kind, _, name = use.partition(":")
        if kind == "library":
            yield f"# Not from pip: {name} {version}"
        elif kind == "package" and name != "provenbench":
            # No index has a local version such as 2.5.1+cu124 under that name.
            if match := _VERSION.fullmatch(version):
                yield f"{name}=={match[1]}" + (f"  # the build was {version}" if match[2] else "")
            else:
                yield f"{name}  # its version was {version}"


def _installed_here(uses: Mapping[str, str]) -> dict[str, str]:
    """Find the distributions of modules that were seen only as files, such as PyYAML for `yaml`.

    A result is current only while those files are unchanged, so the installed version is right.
    """
    paths = (PurePath(use) for use in uses if use.startswith("installed:"))
    modules = {p.name.partition(".")[0] for p in paths if p.parent.name.endswith("-packages")}
    names = {name for module in modules for name in _distributions().get(module, [])}
    return {package_use(name): importlib.metadata.version(name) for name in names}


_distributions = functools.cache(importlib.metadata.packages_distributions)
