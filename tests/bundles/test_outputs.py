"""What `bundle`, `report BUNDLE` and `merge` write, and what `verify` says of a report."""

import errno
import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from archives import altered, members, replacing, tree
from PIL import Image, ImageDraw
from studies import TOOK

from provenbench.bundles.drawing import check_drawings
from provenbench.bundles.merging import merge_bundles
from provenbench.bundles.packing import write_bundle
from provenbench.bundles.verifying import verified
from provenbench.model.errors import CheckFailed, Problem
from provenbench.records.store import Store
from provenbench.study.request import StudyFolder as Folder

pytestmark = pytest.mark.system

PAGE, SVG, PNG = (f"data/results/{n}" for n in ("report.html", "figures/w.svg", "figures/w.png"))


@pytest.fixture(scope="module")
def bundle(module_study):
    entry = {"command": "echo took {variant} ms", "axes": {"variant": [2, 8]}, "metric": TOOK}
    module_study.configure({"w": entry | {"check": {"stdout": "took"}}}, None, {"processes": 2})
    module_study.measure()
    write_bundle(module_study.load(), module_study.root / "b.zip")
    return module_study.root / "b.zip"


def checked(path):
    with verified(path) as found:
        return "\n".join(check_drawings(found))


def with_a_number_added(files):
    image, changed = Image.open(io.BytesIO(files[PNG])), io.BytesIO()
    ImageDraw.Draw(image).text((image.width - 30, 5), "9", fill="black")
    image.save(changed, "png")
    files[PNG] = changed.getvalue()


def drawn_with(name):
    def change(files):
        index = json.loads(files["data/bundle.json"])
        index["drawn_with"][name] = "another"
        files["data/bundle.json"] = json.dumps(index).encode()

    return change


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (replacing(PAGE, b"4.00", b"9.00"), "report.html is not what the records give"),
        (replacing(SVG, b">8", b">3"), "w.svg is not what the records give"),
        (with_a_number_added, "w.png is not what the records give"),
        (lambda files: files.pop(SVG), "w.svg is not what the records give"),
        (lambda files: files.update({"data/results/more.html": b""}), "added: data/results/more"),
    ],
)
def test_replaced_report_or_figure_does_not_verify(bundle, tmp_path, change, said):
    with pytest.raises(CheckFailed, match=said):
        checked(altered(bundle, tmp_path / "b.zip", change, rehash=True))


def test_other_versions_are_no_forgery_and_what_is_unchecked_is_named(bundle, tmp_path):
    def changed(*changes):
        return altered(bundle, tmp_path / "b.zip", lambda f: [c(f) for c in changes], rehash=True)

    restyled = replacing(SVG, b"#ffffff", b"#fefefe")
    said = checked(changed(drawn_with("matplotlib"), restyled))
    assert "The report was drawn again" in said
    assert "NOT checked: 1 file in results/figures, drawn with matplotlib another" in said
    reworded = replacing(PAGE, b"Evidence boundary", b"Limits")
    assert "NOT checked: the report's sen" in checked(changed(drawn_with("report code"), reworded))
    with pytest.raises(CheckFailed, match=r"is 1\.0, and the records give 8\.0"):
        checked(changed(drawn_with("report code"), replacing(PAGE, b"[8.0,", b"[1.0,")))


def test_earlier_release_verifies_unless_its_report_was_replaced(tmp_path):
    released = Path(__file__).with_name("format-1.zip")
    assert "drawn with provenbench 0.1.0" in checked(released)
    for name in (PAGE, "data/results/figures/echo.svg"):
        forged = altered(released, tmp_path / "b.zip", lambda f, n=name: f.update({n: b"9x"}), True)
        with pytest.raises(CheckFailed, match=name):
            checked(forged)


def test_report_of_a_bundle_is_drawn_from_its_records(study, bundle):
    altered(bundle, study.root / "x.zip", lambda files: files.update({PAGE: b"9x"}), rehash=True)
    mine = study.write("x-report/report.html", "mine")
    assert "x-report-2/report.html" in study.command("report", "x.zip").stderr
    assert (study.root / "x-report-2/report.html").read_bytes() == members(bundle)[PAGE]
    assert "exists already" in study.command("report", "x.zip", "-o", "x-report", status=2).stderr
    assert tree(mine.parent) == {mine: b"mine"}


def test_output_replaces_only_a_bundle(module_study, bundle, tmp_path):
    (tmp_path / "text.zip").write_text("mine")
    (tmp_path / "link.zip").symlink_to("absent")
    shutil.copy(bundle, tmp_path / "added.zip")
    for name in ("added.zip", "other.zip"):
        with zipfile.ZipFile(tmp_path / name, "a") as archive:
            archive.writestr("paper.tex", "mine")
    before = tree(tmp_path)
    for path in list(tmp_path.iterdir()):
        with pytest.raises(Problem, match=f"{re.escape(path.name)} .* not replaced"):
            write_bundle(module_study.load(), path)
    assert tree(tmp_path) == before
    shutil.copy(Path(__file__).with_name("format-1.zip"), tmp_path / "older.zip")
    write_bundle(module_study.load(), tmp_path / "older.zip")
    assert (tmp_path / "older.zip").read_bytes() == bundle.read_bytes()


def test_merge_stores_all_records_or_none(study, bundle, monkeypatch):
    add = Store.add

    def fills_the_disk(store, record):
        if store.ids():
            raise OSError(errno.ENOSPC, "full")
        add(store, record)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(Store, "add", fills_the_disk)
        merge_bundles(Folder(study.root), [bundle])
    assert tree(study.root / "results/merged") == {}
    merge_bundles(Folder(study.root), [bundle])
    assert [(row["target"], row["median"]) for row in study.rows()] == [("cpu", 2), ("cpu", 8)]


def test_merge_keeps_a_file_of_the_user(study, bundle):
    mine = study.write("Snakefile", "mine")
    with pytest.raises(Problem, match="Snakefile exists already"):
        merge_bundles(Folder(study.root), [bundle])
    assert tree(study.root) == {mine: b"mine"}
