"""What RFC 8493 and the schema of CFF 1.2.0 ask of a bundle."""

import json

import pytest
import yaml

from provenbench.bundles import bag
from provenbench.bundles.metadata import describing_files
from provenbench.study.config import Publication


@pytest.mark.parametrize(
    ("licence", "identifier"),
    [("MIT", "MIT"), ("cc-by-4.0", "CC-BY-4.0")]
    + [(name, None) for name in ("Proprietary", "GPLv3", "Unicode-3.0", "MIT OR Apache-2.0")],
)
def test_citation_has_only_a_licence_that_its_schema_knows(licence, identifier):
    publication = Publication(license=licence, authors=["A", "A"])
    files = describing_files(publication, "t", "2026-01-01", [], [])
    citation = yaml.safe_load(files["CITATION.cff"])
    assert (citation.get("license"), citation["authors"]) == (identifier, [{"name": "A"}])
    assert citation["message"].endswith(licence) == (not identifier)
    link = json.loads(files["ro-crate-metadata.json"])["@graph"][1]["license"]["@id"]
    assert link == (f"https://spdx.org/licenses/{identifier}" if identifier else "#licence")


@pytest.mark.parametrize("is_older", [False, True])
def test_percent_sign_is_encoded_and_older_bundles_still_open(tmp_path, monkeypatch, is_older):
    if is_older:
        encoded = bag._manifest
        monkeypatch.setattr(bag, "_manifest", lambda files: encoded(files).replace(b"%25", b"%"))
    bag.write_bag(tmp_path / "b.zip", {"5%": b"one", "5%25": b"other"}, {}, None)
    with bag.open_bag(tmp_path / "b.zip") as opened:
        names = opened.read(bag.MANIFEST).decode().split()[1::2]
        assert names == (["data/5%", "data/5%25"] if is_older else ["data/5%25", "data/5%2525"])
        assert opened.faults() == []
        assert len({opened.digests[name] for name in ("data/5%", "data/5%25")}) == 2
