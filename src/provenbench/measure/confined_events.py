"""Makes the events of a confined worker safe to act on.

The confined code may have taken the worker over. So no path in an event, and no link in the
worker's folders, may lead the caller to a file that the worker could not reach by itself.
"""

import contextlib
import os
import shutil
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from provenbench.environments.confinement.first_process import resolved
from provenbench.environments.runtimes.base import Launch
from provenbench.files.disk import scratch_folder
from provenbench.files.layout import Results
from provenbench.files.places import Places
from provenbench.model.errors import MachineFault
from provenbench.model.events import CommandRan, Event
from provenbench.model.job import CommandJob
from provenbench.model.placeholders import fill
from provenbench.model.suites import REPORT
from provenbench.study import received


class ConfinedEvents:
    """Filters the events of one launch."""

    def __init__(
        self, launch: Launch, software: Sequence[Path], study: Path, job: CommandJob | None
    ) -> None:
        """`job` is given if the worker runs a command, whose files the caller checks."""
        assert launch.confinement
        self._launch, self._study, self._job = launch, study, job
        self._scratch = Places([launch.scratch])
        self._visible = Places([*software, *launch.confinement.readable, *launch.all_writable])
        self._changing = tuple(
            f"{name}/"
            for path in (*launch.all_writable, Path("/proc"), Path("/dev/fd"))
            if path not in launch.writable
            for name in (path, path.resolve())
        )
        self._builds = f"{Results(study / 'results').builds}/"

    def require_readable(self, paths: Sequence[Path]) -> None:
        """Refuse a config that names one of the user's files, which the caller would read too."""
        for path in paths:
            is_hidden = (
                path.exists() and path.resolve() != self._study and path not in self._visible
            )
            if is_hidden or self._may_be_redirected(str(path)):
                raise received.not_listed(path)

    def _may_be_redirected(self, name: str) -> bool:
        """Tell whether a path leads through a folder in which the worker can still make links."""
        links: dict[Path, str] = {}
        real = resolved(name, links)
        return any(f"{path}/".startswith(self._changing) for path in (real, *links))

    def filtered(self, events: Iterator[Event]) -> Generator[Event, None, None]:
        for event in events:
            if event["event"] == "ran":
                with self._private_copy(event) as copy:
                    yield copy
            elif event["event"] == "observed":
                named = ((access, self._followable(name)) for access, name in event["accesses"])
                yield event | {"accesses": [(access, name) for access, name in named if name]}
            elif event["event"] != "use" or self._is_safe_use(event["use"]):
                yield event

    def _followable(self, name: str) -> str | None:
        """Return a reported path, or None if the caller must not look at what it leads to."""
        if not name.startswith("/") or "\0" in name:
            return None
        if name != os.path.normpath(name) or name.startswith("//"):
            name = os.path.realpath(name)
        if f"{name}/".startswith(self._changing):
            return None
        if name.startswith(self._builds) and self._may_be_redirected(name):
            return None
        if name in self._visible or not os.path.lexists(name):
            return name
        return name if Path(name).is_relative_to(self._study) and Path(name).is_dir() else None

    def _is_safe_use(self, use: str) -> bool:
        kind, _, name = use.partition(":")
        if kind != "file":
            return kind in ("library", "package")
        path = str(self._study / os.path.expanduser(name))  # noqa: PTH111
        is_hidden_folder = path not in self._visible and os.path.isdir(path)  # noqa: PTH112
        return (
            ".." not in Path(name).parts and not is_hidden_folder and bool(self._followable(path))
        )

    @contextlib.contextmanager
    def _private_copy(self, ran: CommandRan) -> Iterator[CommandRan]:
        """Give a run in a folder that the worker cannot change."""
        job, theirs = self._job, self._launch.scratch / Path(ran["folder"]).name
        if job is None:
            raise MachineFault("the confined worker reported a command that it was not given")
        with scratch_folder() as ours, contextlib.ExitStack() as stack:

            def link(name: Path, places: Places) -> None:
                held = stack.enter_context(places.held(theirs / name))
                if held and held.is_file() and not os.path.lexists(ours / name):
                    (ours / name).parent.mkdir(parents=True, exist_ok=True)
                    (ours / name).symlink_to(held)

            result = ran["result"]
            names = (Path(name) for name in (ran["kept"] if job["kept_patterns"] else ()))
            inside = [name for name in names if not name.is_absolute() and ".." not in name.parts]
            for name in inside:  # there may be too many to hold open together
                self._copy(theirs / "scratch" / name, ours / "scratch" / name, self._visible)
            kept = [str(name) for name in inside if (ours / "scratch" / name).exists()]
            if result["status"] == "ok":
                values = result["values"] = result["values"] | job["cases"][ran["case"]]["values"]
                for name in map(Path, ("stdout", "stderr")):
                    link(name, self._scratch)
                    if not (ours / name).exists():
                        (ours / name).touch()
                for path in (theirs / REPORT).rglob("*.json"):  # too many to hold open together
                    self._copy(path, ours / path.relative_to(theirs), self._scratch)
                for name in (Path(fill(text, values)) for text in job["checked_files"]):
                    if not name.is_absolute() and ".." not in name.parts:
                        link("scratch" / name, self._visible)
                    else:  # confined code can have written nothing there
                        reason = f"`{name}` is outside the folder in which the command ran"
                        result = {"status": "crashed", "reason": reason}
            yield ran | {"folder": str(ours), "result": result, "kept": kept}

    @staticmethod
    def _copy(path: Path, copy: Path, places: Places) -> None:
        """Copy a file, unless its path leads out of some places."""
        with places.held(path) as held:
            if held and held.is_file():
                copy.parent.mkdir(0o700, parents=True, exist_ok=True)
                shutil.copyfile(held, copy)
