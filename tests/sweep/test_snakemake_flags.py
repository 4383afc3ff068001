"""Snakemake's own flags mean what they say."""

import csv
import re
import shutil

import pytest
import yaml
from studies import HOST, QUICK, StudyFolder

from provenbench.files.disk import machine_lock

OUTPUTS = ["figures/w.png", "figures/w.svg", "report.html", "summary.csv", "targets/cpu.csv"]
TITLE = "*w* <b> `x`_"


def echo(*values):
    return {"command": "echo right {v}", "axes": {"v": list(values)}, "check": {"stdout": "right"}}


def snakemake(study, *words, status=0):
    return study.command("--cores", 2, *words, module="snakemake", status=status)


def table(study):
    with (study.root / "results/summary.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def present(study):
    return [name for name in OUTPUTS if (study.root / "results" / name).exists()]


@pytest.fixture(scope="module")
def _swept(module_study):
    module_study.command("init", ".")
    snakemake(module_study.configure({"w": echo("a")}))
    return module_study


@pytest.fixture
def swept(_swept, tmp_path):
    return StudyFolder(shutil.copytree(_swept.root, tmp_path / "swept"))


def test_configfile_and_config_keep_values_as_typed(swept):
    swept.write(
        "other.yaml",
        "targets: {no: {}}\nworkloads:\n"
        "  x: {command: 'echo {v}', check: none, axes: {v: [3.10, 010]}}\n",
    )
    snakemake(swept, "--configfile", "other.yaml", "--config", "protocol={processes: 2}")
    found = [(r["workload"], r["target"], r["case"], r["processes"]) for r in table(swept)]
    assert found == [("x", "no", "v=3.10", "2"), ("x", "no", "v=010", "2")]
    made = [*swept.root.glob("results/figures/*.png"), *swept.root.glob("results/targets/*")]
    assert [path.name for path in made] == ["x.png", "no.csv"]
    rows = swept.json(
        "results", "--configfile", "other.yaml", "--config", "protocol={processes: 2}"
    )
    assert [row["id"] for row in rows] == [row["id"] for row in table(swept)]


@pytest.mark.system
def test_run_takes_a_configfile_where_there_is_no_other(study):
    config = {"targets": {"cpu": HOST}, "workloads": {"w": echo("b")}, "protocol": QUICK}
    study.write("mine.yaml", yaml.safe_dump(config))
    study.command("run", "--configfile", "mine.yaml")
    assert [(row["case"], row["status"]) for row in table(study)] == [("v=b", "ok")]
    study.command("bundle", "--configfile", "mine.yaml", "-o", "mine.zip")
    study.command("reproduce", "mine.zip", "again", "--unpack-only")
    assert StudyFolder(study.root / "again").load().workloads["w"].cases[0].name == "v=b"


def test_misspelled_config_key_is_refused(swept):
    said = snakemake(swept, "--config", "protocl={}", status=2).stderr
    assert "--config: protocl: no such key; did you mean `protocol`?" in said


@pytest.mark.parametrize(
    "flags", [["--forceall"], pytest.param(["--forcerun", "measure"], marks=pytest.mark.system)]
)
def test_forcing_measures_current_and_new_cases(swept, flags):
    (old,) = table(swept)
    snakemake(swept.configure({"w": echo("a", "b")}), *flags)
    assert sorted(record.case for record in swept.records()) == ["v=a", "v=a", "v=b"]
    assert table(swept)[0]["key"] == old["key"] and table(swept)[0]["id"] != old["id"]


@pytest.mark.system
def test_outputs_are_deleted_and_made_by_name_with_no_new_record(swept):
    records = swept.records()
    assert present(swept) == OUTPUTS
    snakemake(swept.configure({"w": echo("a", "not measured")}), "--delete-all-output")
    assert present(swept) == []
    snakemake(swept.configure({"w": echo("a")}), "results/figures/w.svg", "results/figures/w.pdf")
    assert present(swept) == ["figures/w.png", "figures/w.svg", "summary.csv"]
    assert (swept.root / "results/figures/w.pdf").read_bytes().startswith(b"%PDF")
    assert swept.records() == records
    assert "did you mean `w`" in snakemake(swept, "results/figures/ww.png", status=2).stderr


def test_reading_shows_the_whole_workflow_and_never_waits(swept):
    """It would hang if it did, since this test holds both the machine and the study."""
    with machine_lock(timed=True), swept.load().results.locked():
        lines = [line.split("\t") for line in snakemake(swept, "--summary").stdout.splitlines()]
        graph = snakemake(swept, "--rulegraph").stdout
        assert "Nothing to be done" in snakemake(swept, "--dry-run").stdout
        assert "as of its last probe" in swept.command("status").stdout
    states = {line[0]: line[-2:] for line in lines if line[0].startswith("results/")}
    assert states == {f"results/{name}": ["ok", "no update"] for name in OUTPUTS}
    rules = {"probe", "measure", "evidence", "summary", "target_table", "figure", "report_page"}
    assert rules <= set(re.findall(r'label = "(\w+)"', graph))


@pytest.mark.system
def test_report_holds_the_figures_with_captions_as_text(study):
    study.command("init", ".")
    snakemake(study.configure({TITLE: echo("a")}))
    snakemake(study, "--report", "report.html")
    page = (study.root / "report.html").read_text()
    (caption,) = [text for text in re.findall(r'"caption": "(.*?)(?<!\\)"', page) if "*w*" in text]
    assert "*w* &lt;b&gt; `x`_" in caption and study.records()[0].date[:10] in caption
    assert "data:image/png" in page


@pytest.mark.system
def test_users_own_rules_keep_their_config_keys(swept):
    own = 'rule own:\n    output: "own.txt"\n    shell: "echo {config[word]} > {output}"\n'
    swept.write("Snakefile", (swept.root / "Snakefile").read_text() + own)
    snakemake(swept, "all", "own", "--config", "word=hello", "protocol={processes: 2}")
    assert (swept.root / "own.txt").read_text() == "hello\n"
    assert table(swept)[0]["processes"] == "2"
