"""Tells provenbench's files from the user's, so that no file of the user's is overwritten.

A file is recognised by its content. No list of written files is kept, so this also works in a clone
or a restored CI cache. Releases up to 0.3 did not sign their reports and figures, so those are
recognised by fixed phrases.
"""

import csv
import hashlib
import json
import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from provenbench.files.digests import digest, path_digest
from provenbench.files.disk import write_whole
from provenbench.model.errors import Problem

CREATOR = "provenbench"
"""The program that is named in the metadata of a PNG or PDF."""
LOG_HEADING = "Log of a provenbench job"
"""The first line of every job's log."""
MARKUP_COMMENT, YAML_COMMENT = "<!-- {} -->", "# {}"
_SIGNED = "Written by provenbench, sha256:"
_SIGNATURE = re.compile(rf"^.*{_SIGNED}(\w+).*\n?".encode(), re.MULTILINE)
_BLOCK_BYTES = 2**16
_BAG_TAG_FILES = 4  # bagit.txt, bag-info.txt and the two manifests
_TABLE_HEADING = re.compile(
    rb"workload,case,target,metric,(.*,)?status,reason,evidence,median,.*,key,id,label\b", re.DOTALL
)
_LAST_COLUMNS = b",device_ci_low,device_ci_high,peak_memory_bytes,disturbed"
_STACK_COLUMNS = b",compiler", b",libraries"
"""These follow the last columns since release 0.4, unless an axis has taken their name."""
_GRID_HEADING = b"default,status,reason,search_ms,confirmed_ms,processes,chosen\n"
_EARLIER_LOGS = ".earlier.json"
# Releases up to 0.3 wrote no heading. Unless a job failed, its log has only these lines.
_ROUTINE_LOG = re.compile(
    rb"((Building .+ (as|for|again,)|Fetching .+ of|Measuring .+ on) .+\n)*(done\n)?"
)
_RULES_THAT_LOG_ERRORS = ("environment", "dataset", "probe", "measure")


def is_generated_file(path: Path, recognises: Callable[[Path], bool]) -> bool:
    """Say whether `path` is a plain file with content that `recognises` accepts.

    provenbench writes no links and no folders in place of its files, so those are the user's.
    """
    try:
        return not path.is_symlink() and path.is_file() and recognises(path)
    except FileNotFoundError:  # a job has just removed it
        return False


def require_replaceable(
    path: Path,
    recognises: Callable[[Path], bool] = lambda _: False,
    remedy: str = "Move or rename it, and run again",
) -> None:
    """Raise a Problem unless `path` is free, or holds a file that provenbench wrote.

    `recognises` checks an existing file's content. By default, no existing file may be replaced.
    """
    nearest = next(folder for folder in path.parents if os.path.lexists(folder))
    if not nearest.is_dir():
        raise Problem(f"{nearest} is not a folder, and provenbench needs one there. {remedy}")
    if is_generated_file(path, recognises) or not os.path.lexists(path):
        return
    if path.is_symlink():
        why = "is a link that provenbench did not make"
    elif path.is_dir():
        why = "is a folder"
    else:
        why = "was not written by provenbench, or was edited since"
    raise Problem(f"{path} {why}, so it is not replaced. {remedy}")


def signed(text: str, comment: str = MARKUP_COMMENT) -> str:
    """End a text with a comment that holds its digest, so that a later edit can be noticed."""
    text = text.removesuffix("\n") + "\n"
    return text + comment.format(_SIGNED + _checksum(text.encode())) + "\n"


def is_as_written(path: Path, *unsigned_phrases: bytes) -> bool:
    """Say whether a file matches its signature or, if it has none, contains all the phrases."""
    content = path.read_bytes()
    if (start := content.rfind(_SIGNED.encode())) < 0:
        return all(phrase in content for phrase in unsigned_phrases)
    line_start = content.rfind(b"\n", 0, start) + 1
    signature = _SIGNATURE.fullmatch(content, line_start)
    return bool(signature and signature[1].decode() == _checksum(content[:line_start]))


def is_page(path: Path) -> bool:
    phrases = b"content=\"default-src 'none';", b'class="quiet"', b"provenbench 0."
    return is_as_written(path, *phrases)


def is_markdown_report(path: Path) -> bool:
    return is_as_written(path, b"## Findings", b"## What these figures are a claim about")


def is_svg(path: Path) -> bool:
    # Our figures name the driver in their footer, and lack the date that Matplotlib adds.
    return is_as_written(path, b"Matplotlib v", b"driver") and b"<dc:date>" not in _head(path)


def is_png(path: Path) -> bool:
    if b"Software\0" + CREATOR.encode() in (head := _head(path)):
        return True
    if b"Software\0Matplotlib" not in head:
        return False
    # An unsigned PNG is recognised by the SVG or CSV written with it, or by release 0.2's marker.
    svg, grid = path.with_suffix(".svg"), path.with_suffix(".csv")
    return (
        (svg.is_file() and is_svg(svg) and _SIGNED.encode() not in _tail(svg))
        or (grid.is_file() and is_grid(grid))
        or (path.parent.parent / ".made" / digest(f"figures/{path.name}")[:32]).exists()
    )


def is_pdf(path: Path) -> bool:
    content = path.read_bytes()
    is_signed = f"/Creator ({CREATOR})".encode() in content
    is_undated = b"/Creator (Matplotlib" in content and b"/CreationDate" not in content
    # An annotation is appended to a PDF, with a second end marker.
    return (is_signed or is_undated) and content.count(b"%%EOF") == 1


def is_table(path: Path) -> bool:
    """Say whether a file is a table of results, with no column or note added to it."""
    head = _head(path)
    if not _TABLE_HEADING.match(head):
        return False
    before, _, after = head.splitlines()[0].partition(_LAST_COLUMNS)
    of_stack = b"".join(name for name in _STACK_COLUMNS if name + b"," not in before + b",")
    if after not in (b"", of_stack):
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


def is_trace(path: Path) -> bool:
    return _head(path).startswith(b'{"format": 1, "creator": "provenbench", "traceEvents"')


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
    return _raw_head(path).replace(b"\r\n", b"\n")


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _BLOCK_BYTES))
        return file.read()


def is_job_log(path: Path, logs: Path) -> bool:
    """Say whether a file in the folder `logs` is the log of a sweep's job."""
    if _raw_head(path).startswith(LOG_HEADING.encode()) or _ROUTINE_LOG.fullmatch(_raw_head(path)):
        return True
    listing = logs / _EARLIER_LOGS
    earlier = json.loads(listing.read_bytes()) if listing.exists() else _earlier_logs(logs)
    return bool(earlier.get(str(path.relative_to(logs))) == path_digest(path))


def note_earlier_logs(logs: Path) -> None:
    """Store the digests of an old release's logs, before a sweep makes them unrecognisable."""
    if not (logs / _EARLIER_LOGS).exists() and (earlier := _earlier_logs(logs)):
        write_whole(logs / _EARLIER_LOGS, json.dumps(earlier))


def _earlier_logs(logs: Path) -> dict[str, str | None]:
    """Return the digests of the jobs' logs, if a release up to 0.3 ran the last sweep."""
    always_written = (logs / "summary.log", logs / "evidence.log", *logs.glob("probe/*.log"))
    if not any(path.is_file() and _raw_head(path) == b"done\n" for path in always_written):
        return {}
    names = (path.relative_to(logs) for path in logs.rglob("*.log") if path.is_file())
    return {
        str(name): path_digest(logs / name)
        for name in names
        if name.parts[0] in _RULES_THAT_LOG_ERRORS or _raw_head(logs / name).endswith(b"done\n")
    }


def _raw_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_BLOCK_BYTES)
