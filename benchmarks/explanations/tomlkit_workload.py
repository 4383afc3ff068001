"""Parse TOML. The study's folder has the input and the right answer."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit  # type: ignore[import-not-found, unused-ignore]

from provenbench import Workload

STUDY = Path(__file__).parent


class Parse(Workload):
    def inputs(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"text": (STUDY / "input.txt").read_text()}

    def reference(self, text: str) -> dict[str, Any]:
        return {"answer": np.fromfile(STUDY / "answer.txt", np.uint8)}

    def run(self, text: str) -> Any:
        answer = json.dumps(tomlkit.parse(text).unwrap())
        return np.frombuffer(answer.encode(), np.uint8)
