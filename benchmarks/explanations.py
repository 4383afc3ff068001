"""How often `provenbench explain` names the function that became slower, and how long it takes.

python benchmarks/explanations.py               both parts, in all six libraries
python benchmarks/explanations.py planted       20 slowdowns, each in one function of a library
python benchmarks/explanations.py equal         20 runs on commits that do the same work
python benchmarks/explanations.py prepare --slowdowns --folder DIR    only build and size the plants

pip downloads the libraries. Each becomes a git repository, with a branch for each plant in
explanations/plants.toml. It needs git, a C compiler, and the profilers that `explain` uses.
"""

import argparse
import hashlib
import json
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROVENBENCH = [sys.executable, "-m", "provenbench"]
FILES = Path(__file__).resolve().with_suffix("")
BASELINE = "main"
EQUAL_BRANCHES = ["comment", "unused-file"]
EQUAL_RUNS = 20
TARGET_FIRST_PERCENT = 90
TARGET_FALSE_CAUSE_PERCENT = 5
TARGET_WALL_S = 15
# With a fixed author and date, a repository that is made again has the same commits, so that its
# builds are reused. The user's git settings could change the commits too.
GIT_VARIABLES = {
    **{f"GIT_{role}_NAME": "x" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "x@x" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_DATE": "2025-01-01T00:00:00Z" for role in ("AUTHOR", "COMMITTER")},
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}


@dataclass(frozen=True)
class Library:
    name: str
    requirement: str
    """The pinned PyPI package that holds the library's source."""
    sources: list[str]
    """Patterns for the package's files and folders that make up the repository."""
    document: str
    """The function in explanations/seeded_documents.py that makes the input."""
    document_size: int
    compiler_arguments: str | None = None
    """A C library's usual flags, and its files to compile. A Python library has none."""


LIBRARIES = [
    Library("lz4", "lz4==4.3.3", ["*/lz4libs/*"], "prose", 20_000, "-O3 *.c"),
    Library(
        "cmark",
        "cmarkgfm==2024.11.20",
        ["*/third_party/cmark/src/*", "*/generated/unix/*"],
        "markdown",
        400,
        "-O3 -DNDEBUG $(ls *.c | grep -vx main.c)",
    ),
    Library(
        "libyaml",
        "ruamel.yaml.clib==0.2.12",
        ["*/[a-z]*.[ch]"],
        "yaml",
        5000,
        "-g -O2 -DHAVE_CONFIG_H *.c",
    ),
    Library("mistune", "mistune==3.1.3", ["mistune"], "markdown", 60),
    Library("sqlparse", "sqlparse==0.5.3", ["sqlparse"], "sql", 12),
    Library("tomlkit", "tomlkit==0.13.2", ["tomlkit"], "toml", 100),
]


@dataclass(frozen=True)
class Plant:
    function: str
    kind: str
    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Explanation:
    functions: list[str]
    """The functions' names, with the largest change first."""
    causes: list[str]
    wall_s: float
    error: str | None = None


def plants_in(library: Library) -> list[Plant]:
    tables = tomllib.loads((FILES / "plants.toml").read_text())
    return [Plant(**table) for table in tables[library.name]]


def git(repository: Path, *words: str) -> None:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    subprocess.run(["git", *words], cwd=repository, env=variables | GIT_VARIABLES, check=True)


def download(library: Library, folder: Path) -> Path:
    """Return a folder with the unpacked package, which is downloaded only once."""
    unpacked = folder / library.requirement
    if not unpacked.exists():
        package = library.requirement.partition("==")[0]
        form = "--no-binary" if library.compiler_arguments else "--only-binary"
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run([*pip, form, package, "-d", scratch, library.requirement], check=True)
            [archive] = Path(scratch).iterdir()
            files = Path(scratch, "files")
            shutil.unpack_archive(archive, files, "zip" if archive.suffix == ".whl" else None)
            files.rename(unpacked)
    return unpacked


def commit_branch(repository: Path, branch: str, file: str, text: str) -> None:
    """Make a branch that is the baseline with new text in one file."""
    git(repository, "switch", "--quiet", "--create", branch)
    (repository / file).write_text(text)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message", f"Edit {file}")
    git(repository, "switch", "--quiet", BASELINE)


def write_repository(library: Library, package: Path, repository: Path) -> None:
    if repository.exists():
        shutil.rmtree(repository)
    repository.mkdir(parents=True)
    sources = [path for pattern in library.sources for path in package.glob(pattern)]
    if library.compiler_arguments:
        sources += [FILES / f"{library.name}_driver.c", FILES / "read_file.h"]
    for path in sources:
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, repository / path.name)
    git(repository, "init", "--quiet", "--initial-branch", BASELINE)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message", f"Import {library.requirement}")
    plants = plants_in(library)
    for plant in plants:
        text = (repository / plant.file).read_text()
        if (count := text.count(plant.old)) != 1:
            sys.exit(f"plants.toml: {plant.function}: `old` occurs {count} times in {plant.file}")
        commit_branch(repository, plant.function, plant.file, text.replace(plant.old, plant.new))
    # The comment moves every function of a busy file to other line numbers.
    comment = "/* A comment. */\n" if library.compiler_arguments else "# A comment.\n"
    file = plants[0].file
    commit_branch(repository, "comment", file, comment + (repository / file).read_text())
    commit_branch(repository, "unused-file", "NOTES.txt", "Nothing reads this file.\n")


def write_study(library: Library, study: Path) -> None:
    make_document = runpy.run_path(str(FILES / "seeded_documents.py"))[library.document]
    text, answer = make_document(library.document_size)
    files = {"input.txt": text}
    build: dict[str, Any] = {"source": "../repository", "ref": "{commit}"}
    workload: dict[str, Any] = {"build": build, "axes": {"commit": BASELINE}}
    if library.compiler_arguments:
        build["command"] = ["sh", "-c", f"cc {library.compiler_arguments} -o driver"]
        workload["command"] = "{build}/driver {study}/input.txt"
        workload["check"] = {"stdout_sha256": hashlib.sha256(answer.encode()).hexdigest()}
    else:
        workload["uses"] = file = f"{library.name}_workload.py"
        files |= {file: (FILES / file).read_text(), "answer.txt": answer}
    files["config/config.yaml"] = json.dumps({"workloads": {library.name: workload}}, indent=2)
    (study / "config").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (study / name).write_text(content)


def against_baseline(
    study: Path, command: str, branches: list[str], *options: str
) -> subprocess.CompletedProcess[str]:
    sides = [f"commit={branch}" for branch in [BASELINE, *branches]]
    words = [*PROVENBENCH, command, *sides, "--format=json", *options]
    return subprocess.run(words, cwd=study, capture_output=True, text=True)


def prepare(library: Library, folder: Path, branches: list[str]) -> Path:
    """Write the library's repository and study, build the branches, and return the study."""
    began = time.monotonic()
    study = folder / library.name / "study"
    write_repository(library, download(library, folder), study.with_name("repository"))
    write_study(library, study)
    # This builds every side, and then refuses to measure in so short a time.
    done = against_baseline(study, "compare", branches, "--measure", "--seconds=0.001")
    if "--seconds is too short" not in done.stderr:
        sys.exit(f"{library.name} could not be prepared:\n{done.stdout}{done.stderr}")
    print(f"{library.name}: prepared in {time.monotonic() - began:.0f} s", flush=True)
    return study


def slowdown(study: Path, plant: Plant) -> str:
    """Describe the slowdown that `compare` measures, with its confidence interval."""
    done = against_baseline(study, "compare", [plant.function], "--measure", "--seconds=8")
    if done.returncode:
        return f"compare failed: {done.stderr.strip()}"
    [row] = json.loads(done.stdout)
    if row["ratio"] is None:
        return f"{row['verdict']}: {row['reason']}"
    if row["ci_low"] is None:
        return f"{row['ratio'] - 1:+.1%}"
    return f"{row['ratio'] - 1:+.1%} ({row['ci_low'] - 1:+.1%} to {row['ci_high'] - 1:+.1%})"


def explain(study: Path, branch: str) -> Explanation:
    began = time.monotonic()
    done = against_baseline(study, "explain", [branch])
    wall_s = time.monotonic() - began
    if done.returncode:
        return Explanation([], [], wall_s, f"exit status {done.returncode}: {done.stderr.strip()}")
    (study.parent / f"{branch}.json").write_text(done.stdout)
    rows = json.loads(done.stdout)
    for row in rows:  # a Python method is named with its class
        row["name"] = row["name"].rpartition(".")[2]
    causes = [row["name"] for row in rows if row["is_cause"]]
    error = None if rows else "it gave no rows"
    return Explanation([row["name"] for row in rows], causes, wall_s, error)


def describe(explanation: Explanation, planted: str | None = None) -> str:
    if explanation.error:
        return f"explain failed: {explanation.error}"
    parts = []
    if planted:
        first = explanation.functions[0]
        parts.append("first" if first == planted else f"NOT first ({first} is)")
        parts.append("named" if planted in explanation.causes else "NOT named")
    parts.append(f"causes: {', '.join(explanation.causes) or 'none'}")
    return "; ".join([*parts, f"{explanation.wall_s:.1f} s"])


def equal_runs() -> Iterator[tuple[Library, str]]:
    """Spread the runs over the libraries, and each library's runs over the equal branches."""
    for run in range(EQUAL_RUNS):
        turn, place = divmod(run, len(LIBRARIES))
        yield LIBRARIES[place], EQUAL_BRANCHES[turn % len(EQUAL_BRANCHES)]


def print_summary(planted: list[tuple[str, Explanation]], equal: list[Explanation]) -> bool:
    """Print the results beside their targets, and return whether all targets were met."""
    results = []
    if planted:
        first = sum(run.functions[:1] == [function] for function, run in planted)
        named = sum(function in run.causes for function, run in planted)
        text = f"The planted function was first in {first} of {len(planted)}, and named in {named}"
        met = 100 * first >= TARGET_FIRST_PERCENT * len(planted)
        results.append((text, f"first in {TARGET_FIRST_PERCENT}%", met))
    if equal:
        false_causes = sum(bool(run.causes) for run in equal)
        text = f"A cause was named in {false_causes} of {len(equal)} runs on equal sides"
        met = 100 * false_causes <= TARGET_FALSE_CAUSE_PERCENT * len(equal)
        results.append((text, f"at most {TARGET_FALSE_CAUSE_PERCENT}%", met))
    runs = [run for _, run in planted] + equal
    if times_s := [run.wall_s for run in runs if not run.error]:
        median_s, longest_s = statistics.median(times_s), max(times_s)
        text = f"The median run took {median_s:.1f} s, and the longest {longest_s:.1f} s"
        results.append((text, f"at most {TARGET_WALL_S} s", longest_s <= TARGET_WALL_S))
    if failures := len(runs) - len(times_s):
        results.append((f"{failures} of {len(runs)} runs failed", "none", False))
    for text, target, met in results:
        print(f"{text}. Target: {target}, {'met' if met else 'MISSED'}.")
    return all(met for _, _, met in results)


def benchmark(part: str, libraries: list[Library], folder: Path, slowdowns: bool) -> bool:
    planted, equal = [], []
    for library in libraries:
        plants = [] if part == "equal" else plants_in(library)
        equal_branches = [] if part == "planted" else EQUAL_BRANCHES
        study = prepare(library, folder, [plant.function for plant in plants] + equal_branches)
        for plant in plants:
            findings = [slowdown(study, plant)] if slowdowns else []
            if part != "prepare":
                explanation = explain(study, plant.function)
                planted.append((plant.function, explanation))
                findings.append(describe(explanation, plant.function))
            if findings:
                line = f"{library.name} {plant.function} ({plant.kind}): {'; '.join(findings)}"
                print(line, flush=True)
        if part in ("both", "equal"):
            for branch in (branch for chosen, branch in equal_runs() if chosen is library):
                equal.append(explain(study, branch))
                print(f"{library.name} {branch} (equal): {describe(equal[-1])}", flush=True)
    return print_summary(planted, equal)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = ["both", "planted", "equal", "prepare"]
    parser.add_argument("part", nargs="?", choices=parts, default="both")
    names = [library.name for library in LIBRARIES]
    parser.add_argument("--library", action="append", choices=names, help="only this library")
    parser.add_argument("--folder", type=Path, help="keep the work here, and reuse its builds")
    parser.add_argument("--slowdowns", action="store_true", help="measure each plant's slowdown")
    given = parser.parse_args()
    libraries = [library for library in LIBRARIES if library.name in (given.library or names)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.folder or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        sys.exit(0 if benchmark(given.part, libraries, folder, given.slowdowns) else 1)


if __name__ == "__main__":
    main()
