import hashlib
import importlib.metadata
import json
import shutil
import subprocess
import sys
from pathlib import Path

import bagit
import pytest
import yaml
from archives import altered, members, replacing, tree
from rocrate.rocrate import ROCrate
from studies import HOST, POCL, SAXPY, TINY_GEMM, TOOK, StudyFolder, by

from provenbench.bundles.verifying import verified
from provenbench.environments.lockfile import environments_of
from provenbench.model.errors import Problem
from provenbench.records.merged import device_name

pytestmark = pytest.mark.system

PUBLICATION = {"title": "A <b>title</b>", "authors": ["The project"], "license": "CC-BY-4.0"}


@pytest.fixture(scope="module")
def bundle(module_study):
    study = module_study
    study.write("saxpy.py", SAXPY)
    study.write("bench", '#!/bin/sh\necho "right, took 1 ms"\n')
    study.write("data/in.txt", "input")
    study.write("data/.env", "PASSWORD=swordfish")
    study.write("unrelated.txt", "private")
    workloads = {
        "py": {"uses": "saxpy.py"},
        "tool": {"command": "./bench", "files": "data/in.txt", "metric": TOOK, "check": "none"},
    }
    targets = {"cpu": HOST | {"env": {"API_TOKEN": "hunter2hunter2"}}}
    study.configure(workloads, targets, {"processes": 2}, publication=PUBLICATION)
    study.command("init", "scaffold")
    shutil.copytree(study.root / "scaffold/profiles", study.root / "profiles")
    shutil.copy(study.root / "scaffold/Snakefile", study.root)
    study.command("--cores", 2, "bundle", module="snakemake")
    return study.root / "results/bundle.zip"


def test_bundle_is_a_deterministic_bag_and_crate(module_study, bundle, tmp_path):
    module_study.command("bundle", "--output", tmp_path / "again.zip", fresh=True)
    assert (tmp_path / "again.zip").read_bytes() == bundle.read_bytes()
    shutil.unpack_archive(bundle, tmp_path / "bag")
    bagit.Bag(str(tmp_path / "bag")).validate()
    crate = ROCrate(tmp_path / "bag/data")
    assert crate.name == PUBLICATION["title"] and crate.get("results/figures/py.png")
    assert (
        yaml.safe_load((tmp_path / "bag/data/CITATION.cff").read_text())["license"] == "CC-BY-4.0"
    )
    everything = b"".join(members(bundle).values())
    for private in ("hunter2", "swordfish", "private", str(module_study.root)):
        assert private.encode() not in everything
    assert "Unsigned" in module_study.command("verify", bundle).stdout


@pytest.mark.parametrize(
    ("change", "rehash", "said"),
    [
        (lambda files: files.pop("data/study/bench"), False, "missing: data/study/bench"),
        (lambda files: files.pop("data/bundle.json"), False, "missing: data/bundle.json"),
        (lambda files: files.update({"data/x": b""}), False, "added: data/x"),
        (replacing("saxpy.py", b"2 * x", b"x"), False, "changed: data/study/saxpy.py"),
        (replacing("saxpy.py", b"2 * x", b"x"), True, "not the file that"),
        (replacing("summary.csv", b"current,1.0", b"current,0.5"), True, "`median` is 0.5"),
        (replacing("records", b'"time":[1.0]', b'"time":[0.5]'), True, "the records give 0.5"),
        (replacing("records", b'"time":[1.0]', b'"time":[]'), True, "no samples"),
        (replacing("records", b'"runtime":"host"', b'"runtime":"x"'), True, "its key"),
        (replacing("summary.csv", b"unverified", b"ok"), True, "`status` is ok"),
    ],
)
def test_tampering_is_named(bundle, tmp_path, change, rehash, said):
    with (
        pytest.raises(Problem) as raised,
        verified(altered(bundle, tmp_path / "b.zip", change, rehash)),
    ):
        pass
    assert (said in str(raised.value), raised.value.exit_status) == (True, 1), raised.value


def test_bad_archives_are_refused_and_change_nothing(study, bundle, tmp_path):
    study.says("right, took 1 ms").measure()
    (tmp_path / "cut.zip").write_bytes(bundle.read_bytes()[:-99])
    huge = bytearray(bundle.read_bytes())
    size_at = huge.rindex(b"PK\x01\x02") + 24
    huge[size_at : size_at + 4] = (2**31 + 1).to_bytes(4, "little")
    (tmp_path / "huge.zip").write_bytes(huge)
    changes = {
        "not a provenbench bundle": lambda files: (files.clear(), files.update(a=b"")),
        "leave the folder": lambda files: files.update({"data/study/../../../x": b""}),
        "upgrade provenbench": replacing("bundle.json", b'"format": 1', b'"format": 2'),
    }
    bad = {said: altered(bundle, tmp_path / f"{len(said)}.zip", c) for said, c in changes.items()}
    bad |= {"truncated": tmp_path / "cut.zip", "past the limit": tmp_path / "huge.zip"}
    before = tree(study.root)
    for said, path in bad.items():
        for words in (["merge", bundle, path], ["reproduce", path, "new"]):
            assert said in study.command(*words, status=2).stderr
    assert tree(study.root) == before and not (study.root / "new").exists()


def test_signature(module_study, bundle, tmp_path):
    for name in "ab":
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / name], check=True
        )
    signed, run = tmp_path / "signed.zip", module_study.command
    run("bundle", "--output", signed, "--sign", tmp_path / "a")
    assert "Signed by" in run("verify", signed, "--signer", tmp_path / "a.pub").stdout
    for path in (signed, bundle):
        assert (
            "no signature by"
            in run("verify", path, "--signer", tmp_path / "b.pub", status=1).stderr
        )
    forged = altered(signed, tmp_path / "f.zip", replacing("README", b"claim", b"fact"), True)
    assert "signature does not fit" in run("verify", forged, status=1).stderr
    bare = altered(signed, tmp_path / "f.zip", lambda f: f.pop("tagmanifest-sha256.txt.sig"))
    assert "missing" in run("verify", bare, status=1).stderr


def test_merge_gives_each_machine_its_own_current_rows(study, tmp_path):
    machines = [StudyFolder(tmp_path / name) for name in "ab"]
    for machine in machines:
        machine.says("right, took 1 ms").measure()
        machine.command("bundle", "-o", f"{machine.root}.zip")
    study.command("merge", tmp_path / "a.zip", tmp_path / "b.zip")
    before = tree(study.root, without=".snakemake")  # each start of Snakemake writes a log there
    study.command("merge", tmp_path / "b.zip", tmp_path / "a.zip")
    assert tree(study.root, without=".snakemake") == before
    ids = [machine.records()[0].id for machine in machines]
    a, b = (f"{device_name(machines[0].records()[0])} ({bundle})" for bundle in "ab")
    assert [(r["target"], r["evidence"], r["id"]) for r in study.rows()] == [
        (a, "current", ids[0]),
        (b, "current", ids[1]),
    ]
    (row,) = study.json("compare", a, b)
    assert (row["verdict"], row["id_a"], row["id_b"]) == ("same", *ids)

    study.command("bundle", "-o", tmp_path / "both.zip")
    assert (
        "1 same"
        in study.command("reproduce", tmp_path / "both.zip", tmp_path / "again", "-y").stdout
    )

    machines[1].command("run", "--force")
    machines[1].command("bundle", "-o", tmp_path / "later.zip")
    study.command("merge", tmp_path / "later.zip", tmp_path / "b.zip")
    assert by(study.rows(), "target")[b]["id"] == machines[1].records()[-1].id
    assert len(study.measure()) == 3
    study.command("bundle")
    study.command("verify", "results/bundle.zip")
    study.says("right, took 2 ms")
    assert [row["status"] for row in study.rows()] == ["pending"]
    assert "nothing new" in machines[0].command("merge", tmp_path / "a.zip").stderr


def test_reproduce_needs_neither_registry_nor_repository(study, tmp_path, git, monkeypatch):
    study.write("lib/tool", '#!/bin/sh\necho "took 1 ms"\n')
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(study.root / "lib", *words)
    build = {"command": "cp tool built", "source": "lib", "ref": "HEAD"}
    tool = {"command": "{build}/built", "build": build, "metric": TOOK, "check": {"stdout": "took"}}
    target = POCL | {"require": {"driver": "7.*"}}
    study.configure({"g": TINY_GEMM, "tool": tool}, {"cl": target}, {"processes": 2}).measure()
    study.command("bundle", "--packages", "-o", tmp_path / "b.zip")
    shutil.rmtree(study.root)
    monkeypatch.setenv("PROVENBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PROVENBENCH_CHANNEL", (tmp_path / "no-channel").as_uri())
    done = StudyFolder(study.root).command(
        "reproduce", tmp_path / "b.zip", ".", "--device", "cpu", "-y"
    )
    assert (
        "build: cp tool built\n    command: '{build}/built'" in done.stderr
        and "geometric mean" in done.stdout
    )
    rows = study.json("compare", tmp_path / "b.zip", ".")
    assert [(r["status_b"], r["id_a"] != r["id_b"], r["differs"]) for r in rows] == [
        ("ok", True, {})
    ] * 2
    assert "not empty" in study.command("reproduce", tmp_path / "b.zip", ".", status=2).stderr


def test_reproduce_says_which_ratios_held_and_the_report_shows_both(study, tmp_path):
    # The machine that reproduces it is twice as slow, and there `odd` has lost its lead.
    study.write(
        "bench",
        "#!/bin/sh\ncase $1 in slow) t=8;; fast) t=2;; odd) t=4;; esac\n"
        '[ "${0%/again/bench}" != "$0" ] && { t=$((2 * t)); [ $1 = odd ] && t=32; }\n'
        'echo "right, took $t ms"\n',
    )
    tool = {"command": "./bench {variant}", "metric": TOOK, "check": {"stdout": "right"}}
    tool["axes"] = {"variant": ["slow", "fast", "odd"]}
    study.configure({"w": tool}, {"cpu": HOST}, {"processes": 3}).measure()
    study.command("bundle", "-o", tmp_path / "b.zip")
    said = study.command("reproduce", tmp_path / "b.zip", "again", "--yes", status=1).stdout
    lines = [" ".join(line.split()) for line in said.splitlines() if " over " in line]
    assert lines[-3:] == [
        "w on cpu fast over slow 4.00× (4.00–4.00), faster 4.00× (4.00–4.00), faster held",
        "w on cpu odd over slow 2.00× (2.00–2.00), faster 0.500× (0.500–0.500), slower "
        "did not hold",
        "w on cpu fast over odd 2.00× (2.00–2.00), faster 8.00× (8.00–8.00), faster "
        "held in direction only",
    ]
    page = (study.root / "again/results/report.html").read_text()
    assert said.splitlines()[-1] in page and "Of 3 published comparisons: 1 held" in page


def test_host_bundle_lists_its_packages_for_pip(study, tmp_path):
    study.write("w.py", SAXPY.replace("import numpy as np", "import numpy as np, yaml"))
    study.configure({"w": {"uses": "w.py"}}).measure()
    study.command("bundle", "-o", tmp_path / "b.zip")
    said = study.command("reproduce", tmp_path / "b.zip", "again", "--unpack-only").stderr
    assert "pip install -r requirements/cpu.txt" in said
    file = study.root / "again/requirements/cpu.txt"
    wanted = {f"{name}=={importlib.metadata.version(name)}" for name in ("numpy", "pyyaml")}
    assert wanted <= set(file.read_text().splitlines())
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--dry-run", "-r", file]
    subprocess.run(pip, check=True)


def test_large_and_secret_files_go_by_hash(study, tmp_path):
    study.write("data/.env", "PASSWORD=swordfish")
    study.write("data/big.bin", "x" * (2**24 + 1))
    study.configure({"w": {"command": "true", "files": "data", "check": "none"}}).measure()
    study.command("bundle", "-o", tmp_path / "b.zip")
    files = members(tmp_path / "b.zip")
    withheld = json.loads(files["data/bundle.json"])["withheld"]
    assert withheld["data/big.bin"]["sha256"] == hashlib.sha256(b"x" * (2**24 + 1)).hexdigest()
    assert "data/.env" in withheld and not [name for name in files if "/study/data/" in name]
    assert "data/big.bin" in study.command("reproduce", tmp_path / "b.zip", "new", status=2).stderr


def test_bundle_records_and_lock_of_the_first_release_open_whole(study, tmp_path):
    released = Path(__file__).with_name("format-1.zip")
    study.command("verify", released)
    study.command("merge", released)
    rows = study.rows(everything=True)
    classes = sorted(row["evidence"] for row in rows if row["id"])
    assert classes == ["excluded"] + ["historical"] * 5  # the method's version has risen
    assert {(row["n"], row["median"]) for row in rows if row["n"] and row["id"]} == {(1, 1), (2, 2)}
    assert [row["status"] for row in rows if row["shape"] and row["id"]] == ["ok", "ok"]
    study.command("reproduce", released, "again", "--unpack-only")
    assert environments_of(StudyFolder(study.root / "again").load())["cpu"].packages.conda
