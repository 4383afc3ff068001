"""The published form of a record: its samples and provenance, without anything private.

A private value is replaced by a digest with a private salt. Equal values stay equal within one
study's bundles, and none can be guessed. The key is then computed again.
"""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, cast

from provenbench.analysis.compare.differences import PLAIN, UNSALTED, scheme_of, variables_of
from provenbench.bundles.file_rules import values_in
from provenbench.bundles.published_study import Forms, PublishedStudy
from provenbench.files.digests import digest
from provenbench.model.measurement import Description
from provenbench.provenance import credentials, variables
from provenbench.provenance.credentials import texts_in, with_texts_changed
from provenbench.provenance.key import key_of
from provenbench.provenance.variables import OTHER_USES, is_withheld, withheld
from provenbench.provenance.versions import belongs_to_study
from provenbench.records.evidence import Entry, Evidence, Gap
from provenbench.records.record import FAILURES, Record

_DIGEST_CONDITIONS = ("source", "check", "metric")
_SYSTEM_FILE = re.compile(r"external:(/usr)?/(lib(64)?|s?bin)/")
_LEFT_OUT = "(left out)"
_OUTPUT = re.compile(r"(?:its output ends:|which is|printed|another number:) (?=`)")
_EXCEPTION = re.compile(r"([\w.]+): .*?( \(in [^()]+, line \d+\))?", re.DOTALL)
_SEPARATORS = (r"\n", r"\s", r"""[\s"'`]""", r"""[\s"'`=,;:()\[\]]""", r"[^\w.-]")
_SHA256 = re.compile(r"\b[0-9a-f]{64}\b")


class RecordPublisher:
    """Redacts a study's records. With `logs`, they keep the output of failed programs."""

    def __init__(self, published: PublishedStudy, salt: bytes, *, logs: bool) -> None:
        self._published, self._salt, self._logs = published, salt, logs
        self._redactor, self._config_text = published.redactor, published.config_text.decode()
        workloads = published.config.model_dump()["workloads"]
        self._config_texts = [self._config_text, *texts_in(workloads)]
        names = (*published.files, *published.gathered.stand_ins)
        self._folders = {str(folder) for name in names for folder in PurePath(name).parents[:-1]}

    def evidence(self, evidence: Evidence) -> Evidence:
        """Return the published form of all a study's records and gaps, in the same order."""
        # The shell's values are private, and so are those in needed files that are left out.
        values = shell_values([e.record for e in evidence.entries], self._salt, logs=self._logs)
        left_out = self._published.gathered.left_out.values()
        values |= values_in([file.path for file in left_out if file.is_needed])
        unstated = {value: name for value, name in values.items() if value not in self._config_text}
        self._redactor.learn_private(unstated)
        today = [self._gap(x) if isinstance(x, Gap) else self._entry(x) for x in evidence.today]
        return Evidence(today, list(map(self._entry, evidence.others)))

    def _gap(self, gap: Gap) -> Gap:
        return replace(
            gap,
            target=self._redactor.text(gap.target),
            workload=self._redactor.text(gap.workload),
            spelling=self._published.axes(gap.spelling),
            reason=self._redactor.message(gap.reason),
        )

    def _entry(self, entry: Entry) -> Entry:
        return Entry(
            self._record(entry.record, is_current=entry.evidence == "current"),
            self._redactor.text(entry.target),
            entry.evidence,
            self._published.axes(entry.spelling),
            entry.withdrawn and self._redactor.message(entry.withdrawn),
        )

    def _record(self, record: Record, *, is_current: bool) -> Record:
        redactor = self._redactor
        texts = ("target", "workload", "label", "device", "driver", "provenance")
        changes = {name: redactor.value(getattr(record, name)) for name in texts}
        changes |= {n: redactor.value(getattr(record, n)) for n in ("compilers", "libraries")}
        changes |= {
            "case": redactor.name(record.case),
            "axes": self._published.axes(record.axes),
            "implied": record.implied and self._published.axes(record.implied),
            "reason": record.reason and self._reason(record),
            "log": redactor.message(record.log) if record.log and self._logs else None,
            "about": self._about(record, is_current=is_current),
        }
        if record.is_imported:
            if any(value != getattr(record, name) for name, value in changes.items()):
                # The basis and id are digests of the content, and could reveal what was redacted.
                basis = digest(self._hide(record.basis))
                changes |= {"basis": basis, "key": key_of(basis, {})}
                changes["id"] = digest(self._hide(record.id))[:16]
            return record.model_copy(update=changes)
        shared = {name: value for name, value in record.conditions.items() if name != "case"}
        conditions = {
            redactor.name(name): self._condition(record, name, value, is_current=is_current)
            for name, value in shared.items()
        }
        identity = self._published.axes(record.identity)
        basis = digest([digest(conditions), identity])
        uses = self._uses(record, is_current=is_current)
        uses[OTHER_USES] = record.uses.get(OTHER_USES) or self._hide([shared, record.uses])
        if "lock" in changes["provenance"]:
            changes["provenance"]["lock"] = conditions.get("lock")
        if is_withheld(conditions.get("lock")):  # the bundle does not have this lock
            changes["provenance"].pop("packages", None)
        changes |= {"conditions": conditions | {"case": identity}, "uses": uses, "basis": basis}
        return record.model_copy(update=changes | {"key": key_of(basis, uses)})

    def _hide(self, value: object) -> str:
        return withheld(value, self._salt)

    def _digest(self, value: object, today: Forms | None, *, is_current: bool) -> str | None:
        """Return the published form of a digest. It is salted unless the bundle has its content."""
        if value is None:
            return None
        if today and (is_current or value in today):
            return today.published or self._hide(today.local)
        return self._hide(value)

    def _condition(self, record: Record, name: str, value: Any, *, is_current: bool) -> Any:
        if name.startswith(("variable ", "env ")):  # the target's, and the workload's
            is_stated = (name.partition(" ")[2], value) in self._stated_variables
            # The digest includes the name, so equal values of two variables do not show.
            return value if is_stated or is_withheld(value) else self._hide([name, value])
        if name == "lock" and value:
            locks = self._published.locks
            return value if value in locks.values() else locks.get(value) or self._hide(value)
        if name in _DIGEST_CONDITIONS or name.startswith("file "):
            today = self._published.conditions.get(record.workload, {}).get(name)
            return self._digest(value, today, is_current=is_current)
        return self._published.plain_condition(name, value)

    @functools.cached_property
    def _stated_variables(self) -> set[tuple[str, str]]:
        """The variables that the published config sets, with their values as conditions."""
        config = self._published.study.config
        stated = [target.env for target in config.targets.values()]
        stated += [entry.env for entry in config.workloads.values()]
        return {
            (name, shown)
            for env in stated
            for name, shown in variables.stated(env).items()
            if not credentials.is_secret_variable(name, value := env[name])
            and self._redactor.text(value) == value
        }

    def _uses(self, record: Record, *, is_current: bool) -> dict[str, str | None]:
        """Return the uses to publish: the study's files, the packages and the system's libraries.

        The other uses are dropped, since they name private folders or paths from the shell.
        """
        redactor, uses = self._redactor, dict[str, str | None]()
        for use, version in record.uses.items():
            kind, _, name = use.partition(":")
            today = self._published.uses.get(use)
            if kind in ("commit", "package", "library"):
                uses[redactor.name(use)] = redactor.value(version)
            elif _SYSTEM_FILE.match(use) and redactor.message(use) == use:
                uses[use] = version
            elif kind == "listing" and name in self._folders:
                uses[use] = self._hide(version)
            elif belongs_to_study(use) or (kind == "file" and self.is_in_config(name)):
                shown = redactor.name(use) if today else redactor.message(use)
                holds = is_current and belongs_to_study(use)  # also for a merged record
                uses[shown] = self._digest(version, today, is_current=holds)
        return uses

    def is_in_config(self, path: str) -> bool:
        """Tell whether the config names a file. Any other file's path may come from the shell."""
        return PurePath(path).name in self._config_text

    def _about(self, record: Record, *, is_current: bool) -> Description:
        redactor, given = self._redactor, record.about
        about = with_texts_changed(given, redactor.text, keys=True)
        for name in about.keys() & {"notes", "unobserved", "details", "part_details", "builds"}:
            about[name] = with_texts_changed(given.get(name), redactor.message, keys=False)
        if "command" in given:
            about["command"] = redactor.words(given["command"])
        if "variable POCL_AFFINITY" in record.conditions:
            about.pop("POCL_AFFINITY", None)
        if build := given.get("build"):
            published = about["build"] | {"command": redactor.words(build["command"])}
            for compiler in published["compilers"]:
                compiler["flags"] = list(map(redactor.message, compiler["flags"]))
            if "commit" in about.get("details", {}):  # not private, even if a CI variable holds it
                about["details"]["commit"] = build["commit"]
            touched = self._published.gathered.touched
            if published.pop("files_used", None) is not None and is_current:
                names = touched.intersection(build["files_used"])
                published["files_used"] = sorted(map(redactor.name, names))
            about["build"] = published
        return cast(Description, about)

    def _reason(self, record: Record) -> str:
        """Return why a case failed, without any program output that the reason quotes."""
        reason = record.reason or ""
        if record.is_imported or record.status not in FAILURES:
            return self._redactor.message(reason)
        start = self._start_of_output(reason, is_command="command" in record.conditions)
        if start is not None:
            reason = f"{reason[:start]}{_LEFT_OUT}"
        elif record.status == "crashed" and (raised := _EXCEPTION.fullmatch(reason)):
            reason = reason if self._logs else f"{raised[1]}: {_LEFT_OUT}{raised[2] or ''}"
        reason = _SHA256.sub(lambda m: m[0] if m[0] in self._config_text else _LEFT_OUT, reason)
        return self._redactor.message(reason)

    def _start_of_output(self, reason: str, *, is_command: bool) -> int | None:
        """Return where a reason first quotes text that is not from the config, if it does."""
        starts = [match.end() for match in _OUTPUT.finditer(reason)]
        for quoted in re.finditer(r"`([^`]*)`", reason) if is_command else ():
            if not any(self._redactor.text(quoted[1]) in text for text in self._config_texts):
                starts.append(quoted.start())
        return min(starts) if starts else None


def shell_values(records: Sequence[Record], salt: bytes, *, logs: bool) -> dict[str, str]:
    """Map the values of environment variables that a program may have printed to `{NAME}`.

    They come from the present shell and from the shells that measured the records. A record has
    most variables only as digests, so each word of its texts is hashed and compared with those.
    """
    recorded = {(name, str(v)) for record in records for name, v in variables_of(record).items()}
    known = {*os.environ.items(), *((name, v) for name, v in recorded if scheme_of(v) == PLAIN)}
    readable_schemes = (UNSALTED, scheme_of(variables.inherited({"ANY": "value"}, salt)["ANY"]))
    hidden = {(name, value) for name, value in recorded if scheme_of(value) in readable_schemes}
    hidden -= {*variables.inherited(os.environ, salt).items()}
    names = {name for name, _ in hidden}
    for word in _words_in(records, logs=logs) if hidden else ():
        tried = dict.fromkeys(names, word)
        digests = {*variables.inherited(tried, salt).items(), *variables.stated(tried).items()}
        known |= {(name, word) for name, _ in digests & hidden}
    return {value: f"{{{name}}}" for name, value in sorted(known)}


def _words_in(records: Sequence[Record], *, logs: bool) -> set[str]:
    """Return the distinctive words of what the records' programs printed."""
    texts = {record.log for record in records if record.log and logs}
    for record in records:
        about, build = record.about, record.about.get("build")
        described = [about.get(name) for name in ("notes", "unobserved", "details", "builds")]
        texts.update(texts_in([record.reason, *described, build["compilers"] if build else None]))
    return set(
        filter(credentials.is_distinctive, (word for text in texts for word in _words(text)))
    )


def _words(text: str) -> Iterator[str]:
    for word in {word for separator in _SEPARATORS for word in re.split(separator, text)}:
        yield from (word, word.partition("=")[2], word.rstrip(".,:"))
        if path := re.fullmatch(r"(?:-[A-Z])?(/.*)", word):  # as in `-I$PREFIX/include`
            parts = path[1].split("/")
            yield from ("/".join(parts[:count]) for count in range(2, len(parts) + 1))
