"""The files that it takes to run a study again, less secrets and large data."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from provenbench.bundles.bag import Content, is_safe
from provenbench.bundles.index import Withheld
from provenbench.environments.definition import Definition, short_path
from provenbench.environments.lockfile import context_files, environments_of
from provenbench.files import shipped
from provenbench.files.digests import files_under, path_digest
from provenbench.files.layout import CONFIG
from provenbench.programs.dependencies import case_uses
from provenbench.provenance.variables import is_secret, secrets_in
from provenbench.records.evidence import Evidence
from provenbench.study import revisions
from provenbench.study.layers import read_layers
from provenbench.study.loading import Study
from provenbench.study.ranges import ranges_in, repository_of

MOST_FILE_BYTES = 2**24
REDACTED = "REDACTED"
_SECRET_FILE = re.compile(
    r"\.env(\..*)?|\.?netrc|\.(pypi|npm)rc|id_(rsa|dsa|ecdsa|ed25519)|.*\.(pem|p12|pfx)"
    r"|\.?(git-)?(credentials|secrets?)(\.(json|ya?ml|txt|toml))?"
)


@dataclass
class StudyFiles:
    study: Study
    scratch: Path
    files: dict[str, Content] = field(default_factory=dict)
    withheld: dict[str, Withheld] = field(default_factory=dict)
    redacted: list[str] = field(default_factory=list)
    secrets: list[bytes] = field(default_factory=list)
    """The values that the config gives to variables with a secret's name."""

    def gather(self, evidence: Evidence) -> None:
        study = self.study
        self._add_config()
        for environment in filter(None, environments_of(study).values()):
            self._add_environment(environment.definition)
        uses = {u for e in evidence.entries if e.evidence == "current" for u in e.record.uses}
        uses |= {f"file:{name}" for name in ("containers", revisions.FROZEN)}
        uses |= {f"file:{source.file}" for source in study.config.imports}
        for workload in study.workloads.values():
            uses |= {f"file:{name}" for name in [*workload.entry.files, *workload.paths]}
            for file in (f for data in workload.datasets.values() for f in data.files.values()):
                if all(is_safe(source) and ":" not in source for source in file.sources):
                    uses |= {f"file:{source}" for source in file.sources}  # no one else has it
            own = (
                path for path in workload.source.paths if not path.is_relative_to(shipped.PACKAGE)
            )
            uses |= {f"file:{os.path.relpath(path, study.root)}" for path in own}
            for case in workload.cases if workload.entry.command or workload.entry.build else ():
                uses.update(case_uses(workload.entry, case.stated, study.root))
        frozen = {
            f"{source}@{text}": " ".join(revisions.commits_in(study.root, source, text))
            for entry in study.config.workloads.values()
            for text in ranges_in(entry)
            if (source := repository_of(entry))
        }
        for kind, _, name in (use.partition(":") for use in sorted(uses)):
            if kind == "file":
                self._add(os.path.normpath(name), study.root / Path(name).expanduser())
            elif kind == "source":
                outside = not is_safe(name) and name != "."
                home = revisions.frozen_name(name, None) if outside else name
                for part, path in revisions.source_files(study.root, name).items():
                    whole = (study.root / name).is_file() and not outside
                    self._add(name if whole else os.path.normpath(f"{home}/{part}"), path)
            elif kind == "commit":
                source, ref = name.split(" at ", 1)
                if commit := revisions.commit_of(study.root, source, ref):
                    frozen[f"{source}@{ref}"] = commit
                    about = json.dumps(revisions.described(study.root, source, commit))
                    frozen[f"{source}@{revisions.description_key(commit)}"] = about
                    home = revisions.frozen_name(source, commit)
                    (self.scratch / home).mkdir(parents=True, exist_ok=True)
                    revisions.copy_source(study.root, source, commit, self.scratch / home)
                    self._add(home, self.scratch / home)
        if frozen:
            self.files[f"{revisions.FROZEN}/index.json"] = json.dumps(frozen, indent=1).encode()

    def _add_config(self) -> None:
        path, overrides = self.study.root / CONFIG, self.study.overrides
        _, config = read_layers(self.study.root, overrides)
        for name, target in self.study.config.targets.items():
            self.secrets += [value.encode() for value in secrets_in(target.env).values()]
            for variable in filter(is_secret, target.env):
                config["targets"][name]["env"][variable] = REDACTED
                self.redacted.append(f"targets.{name}.env.{variable}")
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        self.files[CONFIG] = text.encode() if self.redacted or overrides else path.read_bytes()

    def _add_environment(self, definition: Definition) -> None:
        parent = definition.parent
        if parent is None:
            self.files["containers/base.yaml"] = definition.path
            return
        self._add_environment(parent)
        name = short_path(definition.path)
        self.files[name] = definition.path
        if parent.name == definition.name:  # it extends the shipped one that it hides
            whole = {
                key: getattr(definition, key)
                for key in ("conda", "pip", "debian", "release", "env")
            }
            self.files[name] = yaml.safe_dump(whole | {"image": definition.image}).encode()
        for path in context_files(definition.dockerfile).values() if definition.dockerfile else ():
            self._add(str(path), path)
        if definition.lock_path.exists():
            self.files[short_path(definition.lock_path)] = definition.lock_path

    def _add(self, name: str, path: Path) -> None:
        if Path(name).is_relative_to(self.study.root):
            name = str(Path(name).relative_to(self.study.root))
        if name in self.files or not path.exists():
            return
        if not is_safe(name):
            self.withheld[name] = Withheld(sha256=path_digest(path), why="outside the study")
        elif path.is_dir():
            for file in files_under(path):
                self._add(f"{name}/{file.relative_to(path)}", file)
        elif path.stat().st_size > MOST_FILE_BYTES:
            why = f"larger than {MOST_FILE_BYTES >> 20} MiB"
            self.withheld[name] = Withheld(sha256=path_digest(path), why=why)
        elif self._is_secret(path):
            self.withheld[name] = Withheld(sha256=path_digest(path), why="it may hold a secret")
        else:
            self.files[name] = path

    def _is_secret(self, path: Path) -> bool:
        data = path.read_bytes()
        named = any(_SECRET_FILE.fullmatch(p.name) for p in (path, path.resolve()))
        key = re.search(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+\S{20}", data)
        return named or bool(key) or any(secret in data for secret in self.secrets)
