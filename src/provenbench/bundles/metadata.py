"""The files that describe a bundle: RO-Crate metadata, a citation file and a README."""

import json
import mimetypes
import urllib.parse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from provenbench import __version__
from provenbench.report.text.exports import markdown_text
from provenbench.study.config import Publication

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
    crate = _crate(
        publication,
        {"name": title, "description": description, "datePublished": day},
        [*names, *files],
    )
    files["ro-crate-metadata.json"] = json.dumps(crate, indent=1, ensure_ascii=False)
    return {name: text.encode() for name, text in files.items()}


def _spdx_identifier(licence: str | None) -> str | None:
    """Find a licence in SPDX's list of May 2021, which is all that CFF 1.2.0's schema accepts."""
    known = Path(__file__).with_name("spdx_licences.txt").read_text("utf-8").split()
    return next((name for name in known if name.lower() == (licence or "").lower()), None)


def _crate(publication: Publication, about: dict[str, str], names: list[str]) -> dict[str, Any]:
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
    return {
        "@context": "https://w3id.org/ro/crate/1.1/context",
        "@graph": [
            {
                "@id": "ro-crate-metadata.json",
                "@type": "CreativeWork",
                "conformsTo": {"@id": "https://w3id.org/ro/crate/1.1"},
                "about": {"@id": "./"},
            },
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
