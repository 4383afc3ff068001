"""The names of a suite's benchmarks, kept so that a sweep can be planned without a build.

A listing is a cache. Without one, the next sweep lists the suite again, and measures nothing that
has a current record.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from provenbench.files.disk import write_whole
from provenbench.files.layout import Results
from provenbench.files.versioned import Stored
from provenbench.provenance.key import key_of
from provenbench.provenance.versions import Versions


class Listing(Stored):
    basis: str
    """That of the suite's case, which has no `benchmark`."""
    uses: dict[str, str | None]
    names: list[str]


def current_listing(results: Results, basis: str, versions: Versions) -> Listing | None:
    return next((listing for _, listing in _current(results, basis, versions)), None)


def forget_listing(results: Results, basis: str, versions: Versions) -> None:
    for path, _ in list(_current(results, basis, versions)):
        path.unlink(missing_ok=True)


def store_listing(results: Results, listing: Listing) -> None:
    name = f"{listing.basis[:16]}-{key_of(listing.basis, listing.uses)[:16]}.json"
    write_whole(results.listings / name, listing.model_dump_json() + "\n")


def _current(results: Results, basis: str, versions: Versions) -> Iterator[tuple[Path, Listing]]:
    paths = results.listings.glob(f"{basis[:16]}-*.json")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True):
        with contextlib.suppress(ValueError):  # a damaged listing is made again
            listing = Listing.model_validate_json(path.read_bytes())
            if listing.basis == basis and versions.are_current(listing.uses):
                yield path, listing
