"""Finds a kernel's text and includes, and describes the kernels that the gate runs on a device."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from provenbench.worker.discovery.tracking import Tracker

_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
GROUP, MOST_GROUPS = 256, 1024
FORMATS = ("bfloat16", "float16", "float32", "float64")
"""In the order of their numbers in portable.h."""


@dataclass(frozen=True)
class Kernels:
    """The harness's own kernels, which make inputs and check outputs on a device."""

    launch: Callable[..., None]
    """Takes a kernel's name, a count of work-groups, and its arrays and numpy scalars."""
    has_fp64: bool


def groups_for(items: int) -> int:
    """Return how many work-groups a `FOR_EACH` over so many items needs."""
    return min(MOST_GROUPS, items // GROUP + 1)


def portable_source(stem: Path, *, fp64: bool) -> str:
    """Return the text of a `.cl` file, ready to build as OpenCL C or as CUDA."""
    files = Path(__file__).with_name("portable.h"), stem.with_suffix(".cl")
    defined = [f"#define GROUP {GROUP}", "#define FP64" if fp64 else ""]
    return "\n".join([*defined, *(file.read_text("utf-8") for file in files)])


def macro_options(defined: Mapping[str, object]) -> list[str]:
    return [f"-D{name}={value}" for name, value in defined.items()]


class Sources:
    """Reads a workload's kernels. Every file that is looked for enters the key."""

    def __init__(self, study: Path, tracker: Tracker) -> None:
        self._study, self._tracker = study, tracker

    def read(
        self, source: str | Path, caller: str, include_folders: Sequence[str] = ()
    ) -> tuple[str | None, str]:
        """Return a kernel's file name, if any, and its text. `caller`'s folder is tried first."""
        folders, name = [Path(caller).parent, self._study], None
        if isinstance(source, Path) or not re.search(r"[{\n]", source):
            path = self._locate(str(source), folders)
            if path is None:
                places = "by the workload or in the study"
                raise FileNotFoundError(f"no kernel file `{source}` {places}")
            name, source, folders = path.name, path.read_text("utf-8-sig"), [path.parent, *folders]
        folders += [self._study / folder for folder in include_folders]
        return name, self._with_includes(source, folders, ())

    def _locate(self, name: str, folders: Sequence[Path]) -> Path | None:
        for folder in folders:
            self._tracker.file(folder / name)  # its absence matters too: it would take precedence
            if (folder / name).is_file():
                return folder / name
        return None

    def _with_includes(self, text: str, folders: list[Path], within: tuple[Path, ...]) -> str:
        """Inline includes, so that they enter the key and no driver's cache can miss an edit."""

        def inline(match: re.Match[str]) -> str:
            path = self._locate(match[1], folders)
            if path is None:
                return match[0]
            if path in within:
                return ""
            included = path.read_text("utf-8-sig")
            guard = "PROVENBENCH_ONCE_" + re.sub(r"\W", "_", path.name)
            if re.search(r"#\s*pragma\s+once", included):
                included = re.sub(r"#\s*pragma\s+once", "", included)
                included = f"#ifndef {guard}\n#define {guard}\n{included}\n#endif"
            inlined = self._with_includes(included, [path.parent, *folders], (*within, path))
            return f"\n{inlined}\n#line {text.count(chr(10), 0, match.end()) + 1}\n"

        return _INCLUDE.sub(inline, text)
