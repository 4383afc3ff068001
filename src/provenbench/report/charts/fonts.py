"""Finds installed fonts for the letters that matplotlib's built-in font lacks."""

import contextlib
import logging
import unicodedata
import warnings
from collections.abc import Iterator

import matplotlib.style
from matplotlib import font_manager

_BUILT_IN_FONT = "DejaVu Sans"


@contextlib.contextmanager
def fonts_for(text: str, name: str) -> Iterator[None]:
    """Set fonts that draw a text, and warn of letters that none has. `name` is the figure's."""
    families, missing = _families(text)
    if missing:
        scripts = dict.fromkeys(map(_noto_family, sorted(missing)))
        logging.getLogger("provenbench").warning(
            f"{name}: no installed font has {' '.join(sorted(missing)[:8])}, so it shows boxes. "
            f"Install {' and '.join(scripts)}, then delete the figure and run again"
        )
    settings = {
        "font.family": [_BUILT_IN_FONT, *families, "sans-serif"],
        "font.sans-serif": [_BUILT_IN_FONT, "Verdana"],  # an SVG viewer may lack the first
        "text.parse_math": False,  # a name with dollar signs is not mathematics
        "svg.fonttype": "none",
        "pdf.fonttype": 42,
    }
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # a font may lack a bold
    with matplotlib.style.context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def needs_system_fonts(text: str) -> bool:
    """Tell whether a text has letters whose look depends on the fonts that are installed."""
    return any(_families(text))


def _families(text: str) -> tuple[list[str], set[str]]:
    """Return the further families that a text needs, and the letters that none has."""
    letters = {c for c in text if not c.isascii() and unicodedata.category(c)[0] != "C"}
    missing, families = letters - _drawn_by(font_manager.findfont(_BUILT_IN_FONT), letters), []
    # The files are listed anew, since matplotlib's cache misses a font that was just installed.
    for path in sorted(font_manager.findSystemFonts(), key=_preference) if missing else ():
        with contextlib.suppress(RuntimeError, OSError):  # a font of bitmaps, or a damaged one
            if drawn := _drawn_by(path, missing):
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                missing -= drawn
        if not missing:
            break
    return families, missing


def _drawn_by(path: str, letters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {letter for letter in letters if font.get_char_index(ord(letter))}


def _preference(path: str) -> tuple[bool, bool, str]:
    return "sans" not in path.lower(), "regular" not in path.lower(), path


def _noto_family(letter: str) -> str:
    script = unicodedata.name(letter, "CJK").split()[0]
    if unicodedata.category(letter)[0] == "S":
        return "Noto Sans Symbols or Symbola (Debian: fonts-noto-core, fonts-symbola)"
    if unicodedata.east_asian_width(letter) in "WFH":
        return "Noto Sans CJK (Debian: fonts-noto-cjk)"
    return f"Noto Sans {script.title()} (Debian: fonts-noto-core)"
