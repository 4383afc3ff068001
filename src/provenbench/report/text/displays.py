"""A short table with its answer, for a terminal or a notebook, and the frame that shows as one."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import pandas as pd

from provenbench.report.text.terminal import aligned, printable


@dataclass(frozen=True)
class Display:
    columns: dict[str, list[str]]
    numeric: Sequence[str]
    """The columns that are aligned right."""
    remarks: list[str]
    answer: str
    details: Sequence[str] | None = None
    """If given, the answer and these sentences come before the table."""

    def text(self) -> str:
        table = [*aligned(self.columns.items(), self.numeric), "", *self.remarks]
        if self.details is None:
            lines = [*table, self.answer]
        else:
            lines = [self.answer, *self.details, *(["", *table] if self.columns else [])]
        return "\n".join(map(printable, lines))

    def html(self) -> str:
        table = pd.DataFrame(self.columns).to_html(index=False, border=0) + _lines(self.remarks)
        answer = f"<p><strong>{html.escape(self.answer)}</strong></p>"
        body = table + answer if self.details is None else answer + _lines(self.details) + table
        # The classes keep MathJax from taking a name's dollar signs for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _lines(sentences: Sequence[str]) -> str:
    return "".join(f"<div>{html.escape(sentence)}</div>" for sentence in sentences)


class AnsweringFrame(pd.DataFrame):
    """A frame that shows as short tables, each with an answer. Frames made from it are plain."""

    _metadata: ClassVar[list[str]] = ["_displays", "_shown"]
    _displays: Sequence[Display]
    _shown: pd.DataFrame

    @classmethod
    def shown_as(cls, frame: pd.DataFrame, displays: Sequence[Display]) -> Self:
        answering = cls(frame.copy())
        answering._displays, answering._shown = displays, frame
        return answering

    @property
    def answer(self) -> str:
        """The sentence that the table comes down to."""
        return "\n".join(display.answer for display in self._displays)

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return pd.DataFrame

    def __repr__(self) -> str:
        if not self._shown.equals(self):
            return super().__repr__()
        return "\n\n".join(display.text() for display in self._displays)

    def _repr_html_(self) -> Any:
        if not self._shown.equals(self):
            return super()._repr_html_()  # type: ignore[misc]
        return "".join(display.html() for display in self._displays)
