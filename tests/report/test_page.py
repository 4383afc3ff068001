"""The report in a real browser."""

import shutil

import pytest
from invented import Inventor
from playwright.sync_api import sync_playwright
from studies import HOST, POCL, TINY_GEMM, TOOK, lacking

from provenbench.records.evidence import evidence_of
from provenbench.records.store import Store
from provenbench.report.contents import contents_of
from provenbench.report.page.rendering import as_html

NASTY = "</script><img src=x onerror=alert(1)> & $x$"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium") or lacking("Chromium")
        )


@pytest.fixture
def visit(browser):
    troubles = []

    def visit(study, **options):
        loaded = study.load()
        loaded.results.report.write_text(as_html(contents_of(loaded, evidence_of(loaded).today)))
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda r: r.url.endswith("report.html") or troubles.append(r.url))
        page.goto((study.root / "results/report.html").as_uri())
        return page

    yield visit
    assert troubles == []


@pytest.fixture(scope="module")
def swept(module_study):
    command = ["sh", "-c", "echo took $(({n} * SLOW)) ms"]
    entry = {"command": command, "metric": TOOK, "check": {"stdout": "took"}}
    workloads = {
        "sizes": entry | {"axes": {"n": [2, 16, 4, 8]}},
        NASTY: entry | {"axes": {"n": [1], "name": [NASTY]}},
        "broken": {"command": ["sh", "-c", "echo '<b>no</b>'; false"], "check": "none"},
    }
    targets = {
        "a": HOST | {"env": {"SLOW": 1}, "price": 100, "watts": 50},
        NASTY: HOST | {"env": {"SLOW": 4}},
    }
    study = module_study.configure(workloads, targets, {"processes": 2})
    for label in "AB":
        study.command("run", "--label", label, status=1)
    study.command("exclude", study.records()[0].id, "--reason", "a <i>bad</i> day")
    return study


def cells(page, selector):
    return [
        row.locator("td").all_inner_texts()
        for row in page.locator(f"{selector} tbody tr:visible").all()
    ]


def test_page_says_what_was_measured_and_names_stay_text(swept, visit):
    page = visit(swept)
    assert "3 workloads on 2 targets" in page.inner_text("header")
    assert "<b>no</b>" in page.inner_text("#failures") and "a <i>bad</i> day" in page.inner_text(
        "#boundary"
    )
    assert page.inner_text("#workload-1 h2") == NASTY and page.locator("img").count() == 0
    assert page.locator("#workload-0 .plot circle").count() == 8
    assert page.locator("#workload-1 .bar").count() == 2
    assert "SLOW" in page.locator("#systems tr.differs").last.inner_text()
    assert page.locator("#history .plot").count() and "historical" in page.inner_text("#repeats")
    assert cells(page, "#value")[0][3:] == [
        "500 runs/s",
        "100",
        "5.00",
        "50.0",
        "as stated",
        "10.0",
    ]


def test_tables_sort_and_filter_and_the_baseline_moves(swept, visit):
    page = visit(swept)
    page.click("#workload-0 th:has-text('p50')", click_count=2)
    assert [row[4] for row in cells(page, "#workload-0")][:3] == ["64.0 ms", "32.0 ms", "16.0 ms"]
    page.fill("#workload-0 input", "n=16 script")
    assert [row[4] for row in cells(page, "#workload-0")] == ["64.0 ms"]
    assert cells(page, "#ratios")[1] == [NASTY, "0.250×", "0", "5", "0", "0"]
    page.select_option("#ratios select", index=1)
    assert cells(page, "#ratios")[0] == ["a", "4.00×", "5", "0", "0", "0"]


@pytest.mark.parametrize(("scheme", "paper"), [("light", "255, 255, 255"), ("dark", "20, 23, 28")])
def test_phone_in_light_and_dark(swept, visit, scheme, paper):
    page = visit(swept, viewport={"width": 360, "height": 700}, color_scheme=scheme)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert paper in page.evaluate("getComputedStyle(document.body).backgroundColor")


def test_ten_thousand_rows_and_a_driver_change(study, visit, real_record):
    made, store = Inventor(real_record), Store(study.configure().load().results)
    for n in range(10_000):
        store.add(made.add(f"card {n % 4}", "w", 1 + n % 4, name=f"case {n // 4}"))
    store.add(
        made.add("card 0", "w", 2, more={"driver": "590", "date": "2100-01-01"}, name="case 0")
    )
    page = visit(study)
    assert page.locator("tr").count() < 500 and "driver none → 590" in page.inner_text("#history")
    page.fill("#earlier input", "2499")
    assert len(cells(page, "#earlier")) == 4


def test_roofline_and_each_results_share(study, visit):
    probes = {"uses": "probes", "axes": {"probe": ["fp32", "fp64", "global-bandwidth"]}}
    rows = study.configure({"p": probes, "m": TINY_GEMM}, {"d": POCL}).measure()
    page = visit(study)
    assert [page.locator(f"#ceilings {mark}").count() for mark in ("polyline", "circle")] == [2, 1]
    ((*_, ceiling, share),) = cells(page, "#ceilings")
    wanted = 100 * rows[3]["throughput"] / rows[0]["throughput"]
    assert "probe=fp32" in ceiling and float(share[:-1]) == pytest.approx(wanted, rel=0.06)


@pytest.mark.system
def test_pdf_and_markdown(swept):
    swept.command("report")
    assert (swept.root / "results/report.pdf").read_bytes().count(b"/Type /Page ") == 2
    text = (swept.root / "results/report.md").read_text()
    assert "| sizes | n=16 | a | time | ok | current | 16.00 |" in text and "<img" not in text
