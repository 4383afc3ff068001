"""Plants made-up secrets wherever a study can hold one, and searches its whole bundle for them."""

import base64
import contextlib
import hashlib
import io
import json
import re
import subprocess
import urllib.parse
import zipfile

import pytest
import yaml
from studies import HOST, TOOK, StudyFolder, by

from provenbench.bundles.drawing import check_drawings
from provenbench.bundles.merging import merge_bundles
from provenbench.bundles.packing import write_bundle
from provenbench.bundles.verifying import verified
from provenbench.files import shipped
from provenbench.files.digests import digest
from provenbench.records.store import Exclusion, exclude
from provenbench.study.request import StudyFolder as Folder

USER = "ottoline"
PLACES = """
    shell_plain shell_setting shell_token shell_url shell_path
    env_pwd env_url env_token flag flag_equals header curl_user query axis comment check
    description dataset ignored_used ignored_unused ignored_in_listed unread untracked link
    linked_folder linked_name outside dotenv key_file source_ignored source_link commit_unread
    commit_link subject printed raised deleted_flag deleted_printed excluded
    environment environment_comment
"""
SECRET = {place: f"zq{number:02}-{place[:3]}7kw" for number, place in enumerate(PLACES.split())}
"""Each is short enough to be guessed from a plain hash."""

FAILS = """#!/bin/sh
echo "visible""-marker $CACHE_URL $SERVICE_TOKEN $NICKNAME $DB_PWD $(cat "$1")" >&2
exit 3
"""
RAISES = f"""
    from provenbench import Workload

    class Raises(Workload):
        def inputs(self, rng):
            raise ValueError("{SECRET["raised"][:4]}" + "{SECRET["raised"][4:]}")

        def reference(self): ...
        def run(self): ...
"""


def commit(folder, subject="first"):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", subject]):
        subprocess.run(["git", "-C", folder, *words], check=True)


def plant_sources(home):
    """Make a source that is built as it is, and one that is built at a commit."""
    loose, pinned = StudyFolder(home / "loose"), StudyFolder(home / "pinned")
    for source, place in ((loose, "source_link"), (pinned, "commit_link")):
        source.write("tool.sh", 'echo "took 1 ms"\n')
        (home / place).write_text(SECRET[place])
        (source.root / "linked").symlink_to(home / place)
    loose.write(".gitignore", "local.cfg\n")
    loose.write("local.cfg", SECRET["source_ignored"])
    pinned.write("plans.txt", SECRET["commit_unread"])
    commit(loose.root)
    commit(pinned.root, f"Use https://bot:{SECRET['subject']}@example.org")
    return {
        "loose": {"source": str(loose.root), "command": "cat tool.sh linked local.cfg"},
        "pinned": {"source": "../pinned", "ref": "HEAD", "command": "cat tool.sh linked"},
    }


def plant_files(study, home):
    study.write(".gitignore", "results/\n*.local\nbig/\n")
    study.write("bench", f'#!/bin/sh\n# by {home}/editor\ncat "$INPUT"\necho "took 1 ms"\n')
    study.write("fails", FAILS)
    study.write("raises.py", RAISES)
    study.write("big/listed.dat", "ignored, but listed")
    study.write("inputs/kept.txt", "kept")
    study.write("inputs/notes.local", SECRET["ignored_in_listed"])
    study.write("inputs/.env", f"A={SECRET['dotenv']}")
    study.write("inputs/deploy", f"-----BEGIN EC PRIVATE KEY-----\n{SECRET['key_file'] * 3}")
    study.write("named/read.txt", "read")
    study.write("named/unread.txt", SECRET["unread"])
    study.write("used.local", SECRET["ignored_used"])
    study.write("unused.local", SECRET["ignored_unused"])
    study.write("binary", f"\0{home}/src")
    study.write("said.txt", SECRET["printed"][::-1])
    outside = StudyFolder(home / "outside")
    outside.write("one.txt", SECRET["link"])
    outside.write("two.txt", SECRET["outside"])
    outside.write(f"folder/{SECRET['linked_name']}", SECRET["linked_folder"])
    outside.write(SECRET["shell_path"], "")
    (study.root / "link.txt").symlink_to(outside.root / "one.txt")
    (study.root / "inputs/more").symlink_to(outside.root / "folder")
    commit(study.root)
    study.write("untracked.txt", SECRET["untracked"])


def plant_environment(study):
    """Write an environment with a secret, and return a target for it."""
    env = f"env: {{INDEX_TOKEN: {SECRET['environment']}}}  # was {SECRET['environment_comment']}"
    study.write("envs/mine.yaml", f"extends: pocl-7\n{env}\n")
    study.write("envs/mine.lock", (shipped.ROOT / "envs/pocl-7.lock").read_text())
    return {"environment": "mine", "runtime": "prefix"}


def workloads_of(home, builds):
    def tool(*words, **more):
        return {"command": list(words), "metric": TOOK, "check": {"stdout": "took"}} | more

    reads = 'cat "$0"/read.txt "$@" > /dev/null; echo took 1 ms'
    files = ["{study}/used.local", "{study}/link.txt", f"{home}/outside/two.txt", "{study}/binary"]
    options = ["--password", SECRET["flag"], f"--api-key={SECRET['flag_equals']}"]
    options += [
        "-H",
        f"Authorization: Bearer {SECRET['header']}",
        "-u",
        f"me:{SECRET['curl_user']}",
    ]
    options += [f"https://example.org/?n=1&access_token={SECRET['query']}"]
    checks = [{"stdout": "took"}, {"command": f"true --token {SECRET['check']}"}]
    return {
        "options": tool("./bench", *options, check=checks),
        "axis": tool("./bench", "--passphrase={p}", axes={"p": [SECRET["axis"], "other-1"]}),
        "reads": tool("sh", "-c", reads, "{study}/named", *files, files=["inputs", "big"]),
        "fails": tool("./fails", "{study}/used.local"),
        "wrong": tool("rev", "{study}/said.txt"),
        "misread": tool(
            "rev", "{study}/said.txt", metric={"pattern": "(z.*)", "unit": "ms"}, check="none"
        ),
        "raises": {"uses": "raises.py"},
        **{name: tool("sh", "{build}/tool.sh", build=build) for name, build in builds.items()},
    }


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A measured study, its bundle without and with logs, and what the first listed."""
    home = tmp_path_factory.mktemp("homes") / USER
    home.mkdir()
    study = StudyFolder(home / "study")
    plant_files(study, home)
    workloads = workloads_of(home, plant_sources(home))
    old = f"echo {SECRET['deleted_printed'][::-1]} | rev; exit 1"
    deleted = {"command": ["sh", "-c", old, "--secret", SECRET["deleted_flag"]], "check": "none"}
    env = {"DB_PWD": SECRET["env_pwd"], "HF_TOKEN": SECRET["env_token"], "MODE": "kept-value"}
    env["DATABASE"] = f"postgres://me:{SECRET['env_url']}@db.invalid/x"
    data = {"sha256": "0" * 64, "sources": f"https://me:{SECRET['dataset']}@example.org/x"}
    rest = {
        "targets": {"cpu": HOST | {"env": env}},
        "datasets": {"spare": {"files": {"x": data}}},
        "publication": {"description": f"Run with PASSWORD={SECRET['description']} in {home}"},
    }
    shell = {
        "NICKNAME": SECRET["shell_plain"],
        "OMP_PLACES": SECRET["shell_setting"],
        "SERVICE_TOKEN": SECRET["shell_token"],
        "CACHE_URL": f"redis://me:{SECRET['shell_url']}@cache.invalid",
        "INPUT": str(home / "outside" / SECRET["shell_path"]),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        with pytest.MonkeyPatch.context() as measuring:
            for name, value in shell.items():
                measuring.setenv(name, value)
            study.configure(workloads | {"deleted": deleted}, **rest).measure()
            rest["targets"]["pinned"] = plant_environment(study)
            study.configure(workloads, **rest)
            with (study.root / "config/config.yaml").open("a") as config:
                config.write(f"# ask for {SECRET['comment']}\n")
            (gone,) = (record for record in study.records() if record.workload == "deleted")
            reason = f"it logged in with password={SECRET['excluded']}"
            exclude(study.load().results, Exclusion(id=gone.id, reason=reason, date="2027-01-01"))
        # The shell that publishes need not be the one that measured.
        write_bundle(study.load(), home / "logs.zip", logs=True)
        yield study, "\n".join(write_bundle(study.load(), home / "plain.zip"))


def everything_in(data):
    """Yield a file's bytes, and those of the archives and the base64 texts within it."""
    yield data
    if zipfile.is_zipfile(io.BytesIO(data)):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                yield name.encode()
                yield from everything_in(archive.read(name))
    for text in re.findall(rb"[A-Za-z0-9+/]{24,}={0,2}", data):
        with contextlib.suppress(ValueError):
            yield base64.b64decode(text)


def forms_of(secret):
    """Return a secret as it could be written, and the starts of its unsalted hashes."""
    contents = [secret.encode(), f"{secret}\n".encode(), f"A={secret}".encode()]
    hashes = [
        hashlib.new(kind, c).hexdigest() for kind in ("sha256", "sha1", "md5") for c in contents
    ]
    starts = [text[:8] for text in (*hashes, digest(secret))]
    return [secret, urllib.parse.quote(secret, safe=""), *starts]


def leaks_in(path, secrets):
    whole = b"\n".join(everything_in(path.read_bytes()))
    return [place for place, s in secrets.items() if any(f.encode() in whole for f in forms_of(s))]


def member(path, name):
    with zipfile.ZipFile(path) as archive:
        return archive.read(f"data/{name}").decode()


def test_no_secret_is_anywhere_in_the_bundle(planted):
    study, _ = planted
    home = study.root.parent
    private = {"user": USER, "home": str(home), "log": "visible-marker"}
    for record in study.records():  # each of these is a hash over secrets
        private |= {f"key {record.id}": record.key[:16], f"basis {record.id}": record.basis[:16]}
        if record.workload == "options":
            private["check's digest"] = record.conditions["check"]
        if record.workload == "loose":
            private["source's digest"] = record.uses[f"source:{home}/loose"]
    assert leaks_in(home / "plain.zip", SECRET | private) == []


def test_the_search_finds_what_is_there(planted, tmp_path):
    study, _ = planted
    with zipfile.ZipFile(inner := tmp_path / "inner.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for record in study.records():
            archive.writestr(record.id, record.model_dump_json())
    with zipfile.ZipFile(outer := tmp_path / "outer.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(inner)
    assert {"flag", "printed", "raised", "link", "shell_setting"} <= {*leaks_in(outer, SECRET)}


def test_logs_are_added_on_request_and_scrubbed(planted):
    study, _ = planted
    path = study.root.parent / "logs.zip"
    (failed,) = (record for record in study.records() if record.workload == "fails")
    assert member(path, f"results/logs/{failed.id}.log").startswith(
        "visible-marker redis://me:{secret}@"
    )
    # A log is what the program printed, and nothing marks these three as secret.
    assert leaks_in(path, SECRET | {"user": USER}) == ["printed", "raised", "deleted_printed"]


def test_what_is_allowed_is_packed_and_the_rest_is_listed(planted):
    study, said = planted
    path = study.root.parent / "plain.zip"
    with zipfile.ZipFile(path) as archive:
        names = [n[11:] for n in archive.namelist() if n.startswith("data/study/")]
    assert sorted(re.sub(r"/\w{16}/", "/*/", name) for name in names) == [
        *("bench", "big/listed.dat", "config/config.yaml", "containers/base.yaml"),
        *("envs/mine.lock", "envs/mine.yaml", "envs/pocl-7.lock", "envs/pocl-7.yaml"),
        *("fails", "inputs/kept.txt"),
        *("named/read.txt", "raises.py", "revisions/*/tool.sh", "revisions/*/tool.sh"),
        *("revisions/index.json", "said.txt"),
    ]
    assert "# by ~/editor" in member(path, "study/bench")
    env = yaml.safe_load(member(path, "study/config/config.yaml"))["targets"]["cpu"]["env"]
    assert env == {
        **dict.fromkeys(("DB_PWD", "HF_TOKEN"), "REDACTED"),
        **{"MODE": "kept-value", "DATABASE": "postgres://me:REDACTED@db.invalid/x"},
    }
    packed, spare, needed = re.split(r"(?m)^Left out.*", said)
    assert "../pinned/tool.sh" in packed and "../pinned/plans.txt (nothing used it)" in spare
    assert "inputs/notes.local (git ignores it" in spare and "`--logs`" in spare
    for line in (
        *("used.local (git ignores it", "../loose/local.cfg (git ignores it", "link.txt (a link"),
        *("inputs/more (a link", "~/outside/two.txt (outside", "binary (a binary file"),
        *("inputs/.env (it may hold", "targets.cpu.env.DB_PWD (a credential)"),
    ):
        assert f"\n  {line}" in needed
    withheld = json.loads(member(path, "bundle.json"))["withheld"]
    assert withheld["used.local"]["sha256"] is None


def test_published_records_verify_and_keep_their_results(planted):
    study, _ = planted
    with verified(study.root.parent / "plain.zip") as bundle:
        assert "are the same" in check_drawings(bundle)[0]
        published = {entry.record.id: entry.record for entry in bundle.evidence.entries}
    stored = study.records()
    assert [(published[r.id].status, published[r.id].processes) for r in stored] == [
        (record.status, record.processes) for record in stored
    ]
    reasons = {record.workload: record.reason for record in published.values()}
    assert reasons["fails"].endswith("status 3; its output ends: (left out)")
    assert reasons["raises"] == "ValueError: (left out) (in raises.py, line 6)"
    assert {r.case for r in published.values() if r.workload == "axis"} == {
        "p=REDACTED-1",
        "p=REDACTED-2",
    }
    assert all("variable OMP_PLACES" in record.conditions for record in published.values())


def test_merged_records_are_current_where_all_that_they_used_is_known_to_be_equal(planted):
    study, _ = planted
    results, kept = study.root / "results", study.root.parent / "kept"
    results.rename(kept)  # the same study, as on another machine
    try:
        merge_bundles(Folder(study.root), [study.root.parent / "plain.zip"])
        rows = [row for row in study.rows() if row["id"]]
    finally:
        results.rename(study.root.parent / "merged")
        kept.rename(results)
    assert sorted(by(rows, "workload", "case")) == [
        *(("axis", f"p={value}") for value in ("other-1", SECRET["axis"])),
        *((name, "") for name in ("misread", "options", "pinned", "raises", "wrong")),
    ]
