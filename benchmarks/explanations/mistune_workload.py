"""Render Markdown as HTML. The study's folder has the input and the right answer."""

from pathlib import Path
from typing import Any

import mistune  # type: ignore[import-not-found, unused-ignore]
import numpy as np

from provenbench import Workload

STUDY = Path(__file__).parent


class Render(Workload):
    def inputs(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"text": (STUDY / "input.txt").read_text()}

    def reference(self, text: str) -> dict[str, Any]:
        return {"answer": np.fromfile(STUDY / "answer.txt", np.uint8)}

    def run(self, text: str) -> Any:
        answer = mistune.create_markdown()(text)
        return np.frombuffer(answer.encode(), np.uint8)
