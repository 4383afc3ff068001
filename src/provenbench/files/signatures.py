"""Recognises the files that provenbench writes, by their content.

No list of written files is kept, so the answer also holds in a clone or a restored CI cache.
Releases up to 0.3 did not sign their reports and figures, which are known by fixed phrases.
"""

import csv
import hashlib
import os
import re
import zipfile
from pathlib import Path

from provenbench.files.digests import digest

CREATOR = "provenbench"
"""The name in the metadata of a PNG or PDF."""
MARKUP_COMMENT, YAML_COMMENT = "<!-- {} -->", "# {}"
_SIGNED = "Written by provenbench, sha256:"
_SIGNATURE = re.compile(rf"^.*{_SIGNED}(\w+).*\n?".encode(), re.MULTILINE)
_BLOCK_BYTES = 2**16
_BAG_TAG_FILES = 4  # bagit.txt, bag-info.txt and the two manifests
_TABLE_HEADING = re.compile(
    rb"workload,case,target,metric,(.*,)?status,reason,evidence,median,.*,key,id,label\b", re.DOTALL
)
_LAST_COLUMNS = b",device_ci_low,device_ci_high,peak_memory_bytes,disturbed"
_GRID_HEADING = b"default,status,reason,search_ms,confirmed_ms,processes,chosen\n"


def signed(text: str, comment: str = MARKUP_COMMENT) -> str:
    """End a text with a comment that holds its digest, so that a later edit can be noticed."""
    text = text.removesuffix("\n") + "\n"
    return text + comment.format(_SIGNED + _checksum(text.encode())) + "\n"


def is_as_written(path: Path, *unsigned_phrases: bytes) -> bool:
    """Say whether a text still matches its signature or, if unsigned, has all of the phrases."""
    content = path.read_bytes()
    if (start := content.rfind(_SIGNED.encode())) < 0:
        return all(phrase in content for phrase in unsigned_phrases)
    line_start = content.rfind(b"\n", 0, start) + 1
    found = _SIGNATURE.fullmatch(content, line_start)
    return bool(found and found[1].decode() == _checksum(content[:line_start]))


def is_page(path: Path) -> bool:
    return is_as_written(
        path, b"content=\"default-src 'none';", b'class="quiet"', b"provenbench 0."
    )


def is_markdown_report(path: Path) -> bool:
    return is_as_written(path, b"## Findings", b"## What these figures are a claim about")


def is_svg(path: Path) -> bool:
    # Every footer names the device and its driver. Matplotlib dates a file unless told not to.
    return is_as_written(path, b"Matplotlib v", b"driver") and b"<dc:date>" not in _head(path)


def is_png(path: Path) -> bool:
    if b"Software\0" + CREATOR.encode() in (head := _head(path)):
        return True
    if b"Software\0Matplotlib" not in head:
        return False
    # An unsigned PNG is known by the file that was written with it.
    svg, grid = path.with_suffix(".svg"), path.with_suffix(".csv")
    return (
        (svg.is_file() and is_svg(svg) and _SIGNED.encode() not in _tail(svg))
        or (grid.is_file() and is_grid(grid))
        or figure_note(path).exists()
    )


def figure_note(figure: Path) -> Path:
    """Give the file by which release 0.2 noted that it had drawn a figure."""
    return figure.parent.parent / ".made" / digest(f"figures/{figure.name}")[:32]


def is_pdf(path: Path) -> bool:
    content = path.read_bytes()
    is_signed = f"/Creator ({CREATOR})".encode() in content
    is_undated = b"/Creator (Matplotlib" in content and b"/CreationDate" not in content
    # An annotation is appended to a PDF, with a second end marker.
    return (is_signed or is_undated) and content.count(b"%%EOF") == 1


def is_table(path: Path) -> bool:
    """Say whether a file is a table of results, with no column or note added to it."""
    head = _head(path)
    if not _TABLE_HEADING.match(head) or _LAST_COLUMNS + b"," in head:
        return False
    return _tail(path).splitlines()[-1].count(b",") >= 3


def target_of_table(path: Path) -> str | None:
    """Return the target in a table's first row, or None if the table has no rows."""
    rows = csv.reader(_head(path).decode(errors="replace").splitlines(keepends=True))
    next(rows)
    return next((row[2] for row in rows if row[2:]), None)


def is_grid(path: Path) -> bool:
    return _GRID_HEADING in _head(path)


def is_stored_json(path: Path, first_key: str) -> bool:
    """Say whether a file starts as a versioned JSON file does. The rest may be damaged."""
    return bool(re.match(rf'\{{\s*"format":\s*\d+,\s*"{first_key}"'.encode(), _head(path)))


def is_runtime_name(path: Path) -> bool:
    return _head(path).strip() in (b"docker", b"apptainer", b"prefix")


def is_bundle(path: Path) -> bool:
    """Say whether a file is a bundle to which nobody has added a file."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("bag-info.txt") as file:
            info, count = file.read(_BLOCK_BYTES), sum(not m.is_dir() for m in archive.infolist())
    except (zipfile.BadZipFile, KeyError):
        return False
    payload = re.search(rb"Payload-Oxum: \d+\.(\d+)", info)
    if not payload or b"Bag-Software-Agent: provenbench " not in info:
        return False
    return count <= int(payload[1]) + _BAG_TAG_FILES + (b"Signature-File: " in info)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]  # git may add CRs


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_BLOCK_BYTES).replace(b"\r\n", b"\n")


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _BLOCK_BYTES))
        return file.read()
