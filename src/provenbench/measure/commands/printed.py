"""Checks `stdout: REGEX`. A number at either end of the pattern must match a whole number."""

import re

from provenbench.measure.commands.metrics import has_field_comma, quoted
from provenbench.model import units
from provenbench.model.numerals import BARE_EXPONENT, THOUSANDS_MARKS
from provenbench.model.workload import Wrong

# Escapes, character classes and repeat counts, whose letters and digits are not literal text.
_NOT_LITERAL = re.compile(r"\\[A-Za-z0-9]|\[(?:\\.|[^]\\])*\]|\{[\d,]*\}")
_GROUP_START = re.compile(r"\(\?(?:[a-zA-Z]*[:)]|P<\w+>)")
_NUMERAL = re.compile(r".*\d.*|[a-f]{4,}")
_BEFORE = re.compile(
    rf"([0-9A-Za-z]|\d[._{THOUSANDS_MARKS}]|(?<![\w.-])[-−.]|\d\.?[eEdDqQ][-+])\Z", re.ASCII
)
_ZERO_EXPONENT = r"(?:[eEdDqQ][-+]0+(?!\d))?"
_AFTER = re.compile(rf"[0-9A-Za-z]|[._{THOUSANDS_MARKS}]\d|\.[eEdDqQ][-+]\d")


def require_printed(pattern: str, stdout: str) -> None:
    """Require a match that cuts no number in two: `checksum 42` refuses 421, 42.5 and 42af."""
    literal = _GROUP_START.sub("(", _NOT_LITERAL.sub("~", pattern)).lower()
    leading = tuple(filter(_NUMERAL.fullmatch, re.findall(r"(?:^|\|)\(*([0-9a-z]+)", literal)))
    trailing = tuple(filter(_NUMERAL.fullmatch, re.findall(r"([0-9a-z]+)\)*(?:$|\|)", literal)))
    commas_separate = has_field_comma(pattern)
    cut_match = None
    for match in re.finditer(pattern, stdout, re.MULTILINE):
        (start, end), text = match.span(), match[0].lower()
        before, after = stdout[max(0, start - 3) : start], stdout[end : end + 400]
        if not commas_separate:
            before, after = re.sub(r"(?<=\d),", ".", before), re.sub("^,", ".", after)
        is_cut = text.startswith(leading) and (
            _BEFORE.search(before) or _is_exponent(stdout, start)
        )
        if not is_cut and not (text.endswith(trailing) and _number_continues(text, after)):
            return
        cut_match = cut_match or match
    why = f"the check's `{pattern}` is not in the standard output"
    if cut_match:
        raise Wrong(f"{why}, except as part of another number: {quoted(stdout, cut_match.start())}")
    raise Wrong(f"{why}, which is {quoted(stdout)}")


def _is_exponent(stdout: str, start: int) -> bool:
    """Tell whether the digits at `start` may be an exponent with no letter, as in `0.15-102`."""
    has_mantissa = re.search(r"\.\d+[-+]\Z", stdout[max(0, start - 40) : start])
    return bool(has_mantissa and re.match(BARE_EXPONENT, stdout[start - 1 : start + 5]))


def _number_continues(text: str, after: str) -> bool:
    """Tell whether the text after a match changes its number. A fraction may have more digits."""
    if text[-1].isdigit():
        is_fraction = re.search(r"\.\d+\Z", text[-400:])
        if re.match((r"\d*" if is_fraction else r"\.\d+") + BARE_EXPONENT, after):
            return True
        harmless = r"\d*" if is_fraction else r"(?:\.0+(?!\d))?"
        after = re.sub(f"^{harmless}{_ZERO_EXPONENT}", "", after)
    unit = re.match(r"[A-Za-z]{2,}\b", after)
    return bool(_AFTER.match(after)) and not (unit and units.scale_of(unit[0]))
