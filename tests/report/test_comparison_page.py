"""The page that `compare --report` writes."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from studies import TOOK, lacking

NASTY = "<img src=x onerror=alert(1)>"
SAYING = {"command": "echo right, took {ms} ms", "metric": TOOK, "check": {"stdout": "right"}}


def test_the_page_leads_with_the_answer_and_replaces_only_a_page(study):
    study.configure({"w": SAYING | {"axes": {"ms": [10, 20]}}}, protocol={"processes": 3}).measure()
    page = study.root / "out/page.html"
    study.command("compare", "ms=20", "ms=10", "--report", page)
    study.command("compare", "ms=10", "ms=20", "--report", page, "--check", status=1)
    text = page.read_text()
    assert '"lead">ms=10 is fastest in w: 2.00× as fast as ms=20 (95% interval 2.00–2.00).' in text
    assert "A (ms=10) on cpu" in text and "B (ms=20) on cpu" in text
    page.write_text(edited := text.replace("<main>", "<main>Reviewed."))
    done = study.command("compare", "ms=10", "ms=20", "--report", page, status=2)
    assert "edited since" in done.stderr and page.read_text() == edited


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("mine.html", "was not written by provenbench"),
        ("mine.html/page.html", "is not a folder"),
        ("page.txt", "must end in .html"),
    ],
)
def test_a_bad_path_is_refused_before_measuring(study, name, said):
    study.configure({"w": SAYING | {"axes": {"ms": [10, 20]}}})
    study.write("mine.html", "mine")
    done = study.command("compare", "ms", "--measure", "--report", study.root / name, status=2)
    assert said in done.stderr and not study.records()
    assert (study.root / "mine.html").read_text() == "mine"


@pytest.mark.system
def test_the_page_of_a_measured_comparison_in_a_browser(study):
    study.configure({"w": SAYING | {"axes": {"ms": [100, 120, 101], "name": [NASTY, "plain"]}}})
    path, troubles = study.root / "page.html", []
    study.command("compare", "ms", "--measure", "--report", path)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium") or lacking("Chromium")
        )
        page = browser.new_page(offline=True, viewport={"width": 390, "height": 664})
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.goto(path.as_uri())
        assert page.locator(".lead").all_inner_texts() == [
            "Against ms=100, ms=120 is slower in 2 of 2 results.",
            "Against ms=100, ms=101 is level in 2 of 2 results.",
        ]
        ratios = ["1.200", "1.200", "1.010", "1.010"]
        assert page.locator("figure .ink").all_text_contents() == ratios
        assert page.locator("td[data-title='B/A']").all_inner_texts() == ratios
        assert NASTY in page.locator("#chart-0").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert troubles == []
