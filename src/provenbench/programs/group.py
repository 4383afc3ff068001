"""A group of a command's cases while it is measured: what the worker is told, and its answers."""

import collections
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from provenbench.files.disk import write_whole
from provenbench.model import placeholders
from provenbench.programs.builds import Built
from provenbench.programs.checking import judge
from provenbench.programs.dependencies import Axes, case_uses
from provenbench.provenance.probe import Facts
from provenbench.provenance.versions import version_now
from provenbench.study.loading import StudyWorkload


class CommandGroup:
    def __init__(
        self,
        root: Path,
        workload: StudyWorkload,
        facts: Facts,
        cases: Sequence[tuple[Axes, Built | None]],
    ) -> None:
        self._root, self._workload, self._facts, self._cases = root, workload, facts, cases
        self._uses = [case_uses(workload.entry, axes, root, facts) for axes, _ in cases]
        self._first = self._versions({use for uses in self._uses for use in uses})
        self._last = dict(self._first)
        self._runs = [0] * len(cases)
        self._changes: collections.Counter[tuple[int, str]] = collections.Counter()

    @property
    def paths(self) -> list[Path]:
        return [self._root / use[5:] for use in self._first if use.startswith("file:")]

    @property
    def job(self) -> dict[str, Any]:
        entry, checks = self._workload.entry, self._workload.entry.check or []
        check_commands = [check.command for check in checks if check.command]
        texts = [*(entry.command or []), *(word for words in check_commands for word in words)]
        texts += [check.stdout or "" for check in checks]
        texts += [rule.pattern or "" for rule in self._workload.metrics.values()]
        texts += ["{device_name}", entry.confirm_device] if entry.confirm_device else []
        named = {name for text in texts for name in placeholders.names_in(text)}
        return {
            "command": entry.command,
            "check_commands": check_commands,
            "checked_files": [check.file for check in checks if check.file],
            "names_device": [name for name in placeholders.DEVICE if name in named],
            "cpu": {"device_name": self._facts.machine["cpu"]["model"]},
            "commands": [
                {
                    "values": {
                        **axes,
                        "study": str(self._root),
                        "build": str(built and built.folder),
                    },
                    "failure": built and built.failure,
                }
                for axes, built in self._cases
            ],
        }

    def answer(self, ran: Mapping[str, Any]) -> None:
        case = ran["case"]
        now = self._versions({use for use in self._uses[case] if use.startswith("file:")})
        self._runs[case] += 1
        self._changes.update((case, use) for use in now if now[use] != self._last[use])
        self._last |= now
        device = self._facts.device or {"name": self._facts.machine["cpu"]["model"]}
        answer = ran["failure"] or judge(self._workload, ran, device)
        if ran["failure"] and answer["status"] == "crashed":
            answer["reason"] += self._hint(self._cases[case][0])
        write_whole(Path(ran["folder"], "answer"), json.dumps(answer))

    def uses(self, case: int) -> list[tuple[str, str | None]]:
        """Each use as it was before the case and as it is after. What it writes is no use."""
        inputs = [use for use in self._uses[case] if not self._is_output(case, use)]
        built = self._cases[case][1]
        return [
            *(built.uses.items() if built else ()),
            *((use, self._first[use]) for use in inputs),
            *self._versions(set(inputs)).items(),
        ]

    def about(self, case: int) -> dict[str, Any]:
        entry, (axes, built) = self._workload.entry, self._cases[case]
        details: dict[str, str] = {} if entry.confirm_device else {"device": "unconfirmed"}
        return {
            "command": [placeholders.fill(word, axes) for word in entry.command or []],
            "build": built and built.account,
            "details": details | (built.details if built else {}),
        }

    def _is_output(self, case: int, use: str) -> bool:
        """A file that came into being, or that changed with every process: a log or a counter."""
        created = self._first[use] is None and self._last[use] is not None
        return created or self._changes[case, use] == self._runs[case]

    def _versions(self, uses: set[str]) -> dict[str, str | None]:
        return {use: version_now(use, self._root, self._facts.software) for use in sorted(uses)}

    def _hint(self, axes: Axes) -> str:
        entry = self._workload.entry
        built_bare = entry.build.command if entry.build and not entry.build.source else []
        for word in (placeholders.fill(w, axes) for w in [*(entry.command or []), *built_bare]):
            if 0 < len(word) < 100 and word[0] not in "./" and (self._root / word).is_file():
                return f". It runs in an empty folder: name the study's file as `{{study}}/{word}`"
        return ""
