"""Finds the shell's values that a program may have repeated in its messages or its flags."""

import os
import re
from collections.abc import Iterator, Sequence

from provenbench.analysis.variables import PLAIN, UNSALTED, scheme_of, variables_of
from provenbench.provenance import variables
from provenbench.provenance.credentials import is_distinctive
from provenbench.provenance.scrubbing import texts_in
from provenbench.records.record import Record

_SEPARATORS = (r"\n", r"\s", r"""[\s"'`]""", r"""[\s"'`=,;:()\[\]]""", r"[^\w.-]")


def shell_values(records: Sequence[Record], salt: bytes, *, logs: bool) -> dict[str, str]:
    """Map the values of today's shell, and of those that measured, to `{NAME}`.

    A record holds most variables only as digests. Their values are found among the words of its
    texts, by trying each word against those digests.
    """
    given = {(name, str(v)) for record in records for name, v in variables_of(record).items()}
    found = {*os.environ.items(), *((name, v) for name, v in given if scheme_of(v) == PLAIN)}
    ours = (UNSALTED, scheme_of(variables.inherited({"ANY": "value"}, salt)["ANY"]))
    hidden = {(name, value) for name, value in given if scheme_of(value) in ours}
    hidden -= {*variables.inherited(os.environ, salt).items()}
    names = {name for name, _ in hidden}
    for word in _words_in(records, logs=logs) if hidden else ():
        tried = dict.fromkeys(names, word)
        digests = {*variables.inherited(tried, salt).items(), *variables.stated(tried).items()}
        found |= {(name, word) for name, _ in digests & hidden}
    return {value: f"{{{name}}}" for name, value in sorted(found)}


def _words_in(records: Sequence[Record], *, logs: bool) -> set[str]:
    texts = {text for record in records for text in texts_in(_said_by(record))}
    texts |= {record.log for record in records if record.log and logs}
    return set(filter(is_distinctive, (word for text in texts for word in _words(text))))


def _said_by(record: Record) -> list[object]:
    about, build = record.about, record.about.get("build")
    described = [about.get(name) for name in ("notes", "unobserved", "details", "builds")]
    return [record.reason, *described, build["compilers"] if build else None]


def _words(text: str) -> Iterator[str]:
    for word in {word for separator in _SEPARATORS for word in re.split(separator, text)}:
        yield from (word, word.partition("=")[2], word.rstrip(".,:"))
        if path := re.fullmatch(r"(?:-[A-Z])?(/.*)", word):  # as in `-I$PREFIX/include`
            parts = path[1].split("/")
            yield from ("/".join(parts[:count]) for count in range(2, len(parts) + 1))
