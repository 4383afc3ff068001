"""Recognises credentials, and removes them and local paths from a program's output.

A credential is recognised by the name of its variable or option, or by the form of its value.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from provenbench.files import shipped
from provenbench.files.layout import cache
from provenbench.provenance.variables import CARD_UUID

REDACTED = "REDACTED"
WORD_BREAK = "\x1f"
"""Joins a command's words for `spans_in`, so that a value with spaces in it stays one word."""

# Words in a name. Any value of a password is secret, and any value of a token but a small number.
_PASSWORD = re.compile(r"\w*(password|passwd|passphrase|secret)s?|\w*pwd|pw")
_TOKEN = re.compile(r"\w*token|\w*(api|access|secret|private)key|creds?|credentials?|webhook")
# These have everyday meanings too, so the value decides.
_AMBIGUOUS = re.compile(r"keys?|pass|auth|authorization|bearer|cookie|sig|signature|pat|dsn")
_METADATA = re.compile("file|path|dir|sock|size|len|length|bits|count|type|name|stdin|limit")
_NEGATING = ("no", "with", "without", "use", "ask", "skip")  # as in `--no-password`
_IDENTIFIER = re.compile(r"[A-Za-z_.]{1,15}")
_FLAG_OR_PLACEHOLDER = re.compile(
    rf"(?i)|[01]|true|false|on|off|yes|no|none|\{{[\w*-]+\}}|{REDACTED}(-\d+)?"
)
_SHORT_WORD = re.compile(r"[A-Za-z][a-z]{0,7}|[A-Z]{1,8}")
_NUMBER = re.compile(r"\d{1,7}|\d+\.\d+")

_QUOTED = r"""(?P<quote>["'])(?P<quoted>[^\x1f\n]*?)(?P=quote)"""
# A value does not start like an option, a placeholder, a shell variable or a regular expression.
_START = r"""(?![-$({\[<\\"'`])"""
_NAME = r"(?P<name>[A-Za-z_][\w.-]{0,60})"
_NAMED_VALUES = (
    # --password VALUE and --password=VALUE, as whole words of a command
    rf"(?<![^\x1f])--?{_NAME}[=\x1f](?![-{{$])(?P<value>[^\x1f]+)(?=\x1f)",
    # The same inside a shell's command line
    rf"""(?<![\w-])--?{_NAME}(?:=| +)(?:{_QUOTED}|{_START}(?P<value>[^\s"'`]+))""",
    # PASSWORD=VALUE, and password=VALUE in a query, a connection string or a case's name
    rf"""(?<![\w.-])(?=[A-Z_\d]+=){_NAME}=(?:{_QUOTED}|{_START}(?P<value>[^\s"'`]+))""",
    rf"""(?<![\w.-]){_NAME}(?: ?= ?{_QUOTED}|={_START}(?P<value>[^\s"'`&;,()]++)(?![()]))""",
    # JSON
    rf"""["']{_NAME}["'] ?: ?(?:{_QUOTED}|(?P<value>(?!)))""",
)
_LABELLED = rf"""(?<![\w.-]){_NAME}: ?{_START}(?P<value>[^\s"'`,]+)"""
ISSUED_TOKEN = re.compile(
    r"(?<![\w-])((?:gh[pousr]_|github_pat_|glpat-|hf_|xox[abprs]-|[sr]k_(?:live|test)_|sk-|npm_"
    r"|pypi-)(?=[\w-]*[A-Z\d])[\w-]{20,}|(?:AKIA|ASIA)[A-Z\d]{16}|AIza[\w-]{35})"
)
"""A token that starts with its issuer's prefix."""
_BY_FORM = (
    r"""://[^\s/:@]*:(?![${]|\d+/)([^\s"'`]+)@(?=[\w\[{$/])""",  # an address with a password
    r"://([^\s/:@${]{16,})@",  # or with a token in place of the user
    r"(?<![\w:/@.-])\w+:(?![${/])([^\s@]+)@(?:tcp|unix)\(",  # Go's database addresses
    r"(?i:\bbearer|authorization: *(?:basic|token)) +([\w.~+/=-]{6,})",
    r"""(?<!\S)(?:-u|--(?:proxy-)?user)[\s=]["']?[^\s:]+:(?![${]|\d{1,6}\s)([^\s"']+)""",
    r"""\b(?:mysql|mariadb)[\w-]*\s[^|;&\n]*?(?<=\s)-p["']?(?![${])([^\s"']+)""",
    r"""\b(?:sshpass|login|mongo\w*)\s[^|;&\n]*?(?<=\s)-p\s["']?(?![${])([^\s"']+)""",
    r"""\bredis-(?:cli|benchmark)\s[^|;&\n]*?(?<=\s)-a\s["']?(?![${])([^\s"']+)""",
    r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{16,})",
    ISSUED_TOKEN.pattern,
    # JSON web tokens and private keys
    r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*([A-Za-z\d+/=\s]{20,})",
)
# A long run of letters and digits, unless it is a commit's or a file's hash.
_RANDOM = re.compile(r"(?![\da-f]{40}$|[\da-f]{64}$)(?=\D*\d)(?=.*[A-Za-z])[A-Za-z\d+=]{20,}")


def is_distinctive(value: str) -> bool:
    """Tell whether a value is unlikely to occur by chance, so that text can be searched for it."""
    return len(value) >= 6 and not _SHORT_WORD.fullmatch(value) and not _NUMBER.fullmatch(value)


def is_credential(name: str, value: str) -> bool:
    """Tell whether the name of a variable, an option or an axis marks its value as secret."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if not words or words[0] in _NEGATING or _METADATA.fullmatch(words[-1]):
        return False
    if _FLAG_OR_PLACEHOLDER.fullmatch(value):
        return False
    if value.startswith(("./", "~/")) or (value.startswith("/") and os.path.exists(value)):  # noqa: PTH110
        return False  # a path to a secret is not itself secret
    parts = [*words, "".join(words[-2:])]
    if any(map(_PASSWORD.fullmatch, parts)):
        return name not in ("PWD", "OLDPWD")
    if any(map(_TOKEN.fullmatch, parts)) or re.search(r"_(KEY|PASS)$|[A-Z]PASS$", name):
        return not _NUMBER.fullmatch(value)
    is_plain = not is_distinctive(value) or _IDENTIFIER.fullmatch(value)
    return any(map(_AMBIGUOUS.fullmatch, words)) and not is_plain


def is_secret_axis(name: str, value: str) -> bool:
    """Tell whether an axis value is secret. Plain words, as in `token: [comma]`, are not."""
    is_password = re.search(r"(?i)pass|pwd|secret", name)
    return is_credential(name, value) and bool(is_password or is_distinctive(value))


def spans_in(text: str) -> list[tuple[int, int]]:
    """Locate the credentials in a text, in order and without overlap."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(_spans(text)):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif not text.startswith(REDACTED, start):
            merged.append((start, end))
    return merged


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in (*_NAMED_VALUES, _LABELLED):
        position = 0
        while match := re.compile(pattern).search(text, position):
            group = "value" if match["value"] is not None else "quoted"
            value = match[group]
            is_prose = pattern is _LABELLED and not is_distinctive(value)
            if is_credential(match["name"], value) and not is_prose and value[0] != "$":
                yield match.span(group)
            position = match.end("name")  # an innocent option's value may hold a credential
    for pattern in _BY_FORM:
        yield from (match.span(1) for match in re.finditer(pattern, text))


def credentials_in(text: str) -> list[str]:
    return [text[start:end] for start, end in spans_in(text)]


def without_credentials(text: str, placeholder: str = REDACTED) -> str:
    for start, end in reversed(spans_in(text)):
        text = text[:start] + placeholder + text[end:]
    return text


def is_secret_variable(name: str, value: str) -> bool:
    """Tell whether a variable's whole value is secret: by its name, or as a long random text."""
    is_revision = re.search(r"(?i)sha|commit|rev|hash|digest|ref|version|(?<![a-z])id$", name)
    return is_credential(name, value) or bool(_RANDOM.fullmatch(value) and not is_revision)


def credentials_among(variables: Mapping[str, str]) -> list[str]:
    """List the secret values of some variables, and the credentials within the other values."""
    whole = [value for name, value in variables.items() if is_secret_variable(name, value)]
    return whole + [part for value in variables.values() for part in credentials_in(value)]


_MIN_SECRET_LENGTH = 6
"""Replacing a shorter value wherever it occurs would garble the text."""


def scrubbed(value: Any, places: Mapping[Path, str], variables: Mapping[str, str]) -> Any:
    """Replace secrets, GPU UUIDs and local paths, which hold user names, in any JSON value."""
    names = {shipped.PACKAGE: "{provenbench}", cache(): "{cache}", Path.home(): "~"}
    names |= {Path(sys.prefix): "{python}", Path(sys.base_prefix): "{python}", **places}
    paths = {str(path): name for path, name in names.items() if str(path) not in ("/", "/usr")}
    credentials = credentials_among({**os.environ, **variables})
    secrets = {secret: "{secret}" for secret in credentials if len(secret) >= _MIN_SECRET_LENGTH}
    forms = [rf"{re.escape(path)}(?![\w.-])" for path in sorted(paths, key=len, reverse=True)]
    pattern = re.compile("|".join([*map(re.escape, sorted(secrets, key=len)[::-1]), *forms]))
    replacements = paths | secrets

    def scrub(text: str) -> str:
        return CARD_UUID.sub("{uuid}", pattern.sub(lambda match: replacements[match[0]], text))

    return with_texts_changed(value, scrub)


def texts_in(value: Any) -> Iterator[str]:
    """Yield each text in a JSON value, with the keys of its objects."""
    if isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from texts_in(part)
    elif isinstance(value, str):
        yield value


def with_texts_changed(value: Any, change: Callable[[str], str], *, keys: bool = False) -> Any:
    """Apply a function to each text in a JSON value, and with `keys` to the keys of its objects."""
    if isinstance(value, dict):
        return {
            change(name) if keys else name: with_texts_changed(part, change, keys=keys)
            for name, part in value.items()
        }
    if isinstance(value, list):
        return [with_texts_changed(part, change, keys=keys) for part in value]
    return change(value) if isinstance(value, str) else value
