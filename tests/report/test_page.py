"""The report in a real browser."""

import re
import shutil

import pytest
from invented import WRONG, Inventor
from playwright.sync_api import sync_playwright
from scaled import CROWDED, THREADS, ScalingStudy
from studies import HOST, POCL, TINY_GEMM, TOOK, lacking

from provenbench.records.evidence import Gap, evidence_of
from provenbench.records.record import Process
from provenbench.records.store import Store
from provenbench.report.charts.study_charts import charts_of
from provenbench.report.page.contents import contents_of
from provenbench.report.page.rendering import as_html

NASTY = "</script><img src=x onerror=alert(1)> & $x$ `y`"
SCREENS = [{"width": 1366, "height": 768}, {"width": 390, "height": 664}]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium") or lacking("Chromium")
        )


@pytest.fixture
def visit(browser):
    troubles = []

    def visit(study, today=None, published=None, **options):
        loaded = study.load()
        contents = contents_of(loaded, today or evidence_of(loaded).today, published)
        study.write("results/report.html", as_html(contents))
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda r: r.url.endswith("report.html") or troubles.append(r.url))
        page.on("dialog", lambda dialog: troubles.append(dialog.message))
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


def unfold(page):
    """Open every folded part, and those that it turns out to hold."""
    while page.locator("details:not([open])").count():
        page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
        page.evaluate("new Promise((done) => setTimeout(done))")


def scrolls_sideways(page):
    return page.evaluate(
        """[...document.querySelectorAll("html, dialog[open], .table")]
            .some((part) => part.scrollWidth > part.clientWidth + 1)"""
    )


@pytest.mark.parametrize("screen", SCREENS)
def test_first_screen_has_the_answer_the_chart_and_what_failed(
    study, visit, three_by_three, screen
):
    three_by_three.add("gpu", "other", 1, more=WRONG)
    absent = [Gap("card", w, {"case": ""}, ["time"], "skipped", "no device") for w in ("w", "x")]
    page = visit(study.configure(), [*three_by_three.entries, *absent], viewport=screen)
    for part in ("#answer", "#counts", "#main-chart .plot"):
        box = page.locator(part).bounding_box()
        assert 0 < box["y"] < box["y"] + box["height"] < screen["height"], part
    answer = page.inner_text("#answer")
    assert answer.startswith("vec8 is fastest in w on gpu: 2.0") and "95% interval" in answer
    assert page.locator("#counts .tag").all_inner_texts() == ["1 wrong", "9 ok"]
    body = page.inner_text("body")
    assert (body.count("no device"), body.count("skipped")) == (1, 1)
    order = page.eval_on_selector_all("main > section", "all => all.map((part) => part.id)")
    assert order == ["failures", "workload-0", "workload-1", "findings", "systems", "boundary"]


def test_page_draws_the_figures_own_colours_and_values(study, visit, made):
    for name, ms in (("a", 2), ("b", 8)):
        made.add("gpu", "w", [ms] * 3, implementation=name)
    page = visit(study.configure(), made.entries)
    (chart,) = charts_of(made.entries)
    bars, numbers = (page.locator(f"#main-chart {part}").all() for part in (".bar", "text.ink"))
    assert [bar.get_attribute("fill") for bar in bars] == [series.colour for series in chart.series]
    short, long = (bar.bounding_box() for bar in bars)
    assert long["width"] / short["width"] == pytest.approx(4, rel=0.02)
    assert [number.text_content() for number in numbers] == ["2.00", "8.00"]
    assert 0 < numbers[0].bounding_box()["x"] - short["x"] - short["width"] < 6
    assert page.locator("#main-chart figcaption div").all_inner_texts() == chart.footer


def test_a_case_opens_by_keyboard_to_its_processes_clocks_check_and_provenance(study, visit, made):
    aside = [Process(samples={"time": [50.0]}, disturbed=True)]
    more, process = {"set_aside": aside}, {"device_ms": [0.5], "error_over_bound": 0.25}
    record = made.add("gpu", "w", [1, 2, 3], process=process, more=more)
    page = visit(study.configure(), made.entries)
    for _ in range(20):
        if not page.evaluate("document.activeElement.matches('td button')"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    text = " ".join(page.inner_text("dialog").split())
    for said in ("Wall time 2.00 ms (1.00–3.00)", "Device time 0.500 ms", "25% of its bound"):
        assert said in text
    assert "4: disturbed, set aside 50.0 ms" in text and record.id in text and record.device in text
    assert page.locator("dialog .strip").count() == 7
    page.keyboard.press("Escape")
    assert page.locator("dialog").is_hidden()
    assert page.evaluate("document.activeElement.matches('td button')")


def test_findings_set_code_apart_and_keep_names_as_text(study, visit, made):
    made.add("<i>gpu</i>", "w", [1, 2, 3, 4, 5, 6])
    page = visit(study.configure(), made.entries)
    assert "protocol.processes" in page.locator("#findings code").all_inner_texts()
    assert "w on <i>gpu</i>" in page.inner_text("#findings")


def test_names_stay_text_and_history_is_folded(swept, visit):
    page = visit(swept)
    assert "3 workloads on 2 targets" in page.inner_text("header")
    assert "<b>no</b>" in page.inner_text("#failures") and NASTY in page.inner_text("#answer")
    assert page.inner_text("#workload-1 h2") == NASTY
    assert page.locator("#main-chart .plot .marker").count() == 8
    assert page.locator("#workload-1 .bar").count() == 2
    assert re.search("differing from a @B: SLOW\\b", page.inner_text("#systems"))
    assert page.locator("#history figure, #historical table, #repeats table").count() == 0
    unfold(page)
    page.click("#workload-1 td button")
    assert NASTY in page.inner_text("#case-title") and "stdout: took" in page.inner_text("dialog")
    assert "a <i>bad</i> day" in page.inner_text("#excluded")
    assert page.locator("#history .plot").count() and "historical" in page.inner_text("#repeats")
    assert page.locator("img, i").count() == 0
    assert cells(page, "#value")[0][3:] == [
        "500 runs/s",
        "100",
        "5.00",
        "50.0",
        "as stated",
        "10.0 runs/J",
    ]


def test_with_nothing_current_the_history_comes_first(study, visit, made):
    Store(study.configure().load().results).add(made.add("old", "w", 1))
    page = visit(study, viewport=SCREENS[1])
    assert page.inner_text("#answer").startswith("No result is current.")
    assert page.locator("#historical .bar").bounding_box()["y"] < SCREENS[1]["height"]


def test_tables_sort_and_the_baseline_moves(swept, visit):
    page, table = visit(swept), "#workload-0 .body > .table"
    page.click(f"{table} th:has-text('median')", click_count=2)
    assert [row[2][:7] for row in cells(page, table)][:3] == ["64.0 ms", "32.0 ms", "16.0 ms"]
    assert cells(page, "#overall") == [[NASTY, "0.250× (0.250–0.250)", "slower", "5 slower"]]
    page.select_option("#overall select", index=1)
    assert cells(page, "#overall") == [["a", "4.00× (4.00–4.00)", "faster", "5 faster"]]


@pytest.mark.parametrize(
    ("width", "scheme", "paper"),
    [(360, "dark", "20, 23, 28"), (390, "light", "255, 255, 255"), (1366, "dark", "20, 23, 28")],
)
def test_nothing_scrolls_sideways(swept, visit, width, scheme, paper):
    page = visit(swept, viewport={"width": width, "height": 700}, color_scheme=scheme)
    unfold(page)
    page.click("#workload-1 td button")
    assert not scrolls_sideways(page)
    assert paper in page.evaluate("getComputedStyle(document.body).backgroundColor")


def test_a_reproduction_shows_the_published_beside_the_new(study, visit, made, real_record):
    published = Inventor(real_record)
    for own, slowness in ((published, 1), (made, 3)):
        for variant, ms in (("old", 4), ("new", 2)):
            own.add("gpu", "w", [ms * slowness] * 3, variant=variant)
    page = visit(study.configure(), made.entries, published.evidence)
    assert page.inner_text("#held") == "Of 1 published comparison: 1 held."
    numbers = page.locator("#main-chart text.ink").all_text_contents()
    assert numbers == ["12.0", "6.00", "4.00", "2.00"]
    widths = [bar.bounding_box()["width"] for bar in page.locator("#main-chart .bar").all()]
    assert widths[0] / widths[2] == pytest.approx(3, rel=0.03)
    first = cells(page, "#workload-0 .body > .table")[0]
    assert first[1:3] == ["12.0 ms (12.0–12.0)", "4.00 ms (4.00–4.00)"]


def test_ten_thousand_rows_and_a_driver_change(study, visit, made):
    for n in range(10_000):
        made.add(f"card {n % 4}", "w", 1 + n % 4, name=f"case {n // 4}")
    today, earlier = made.entries[:], {"driver": "570", "date": "2000-01-01"}
    Store(study.configure().load().results).add(
        made.add("card 0", "w", 2, more=earlier, name="case 0")
    )
    page = visit(study, today, viewport=SCREENS[1])
    assert "faster in 2,500" in page.inner_text("#answer") and not scrolls_sideways(page)
    assert page.locator("*").count() < 2000
    page.fill("#workload-0 .body > .table input", "2499")
    assert len(cells(page, "#workload-0 .body > .table")) == 4
    unfold(page)
    assert "driver 570 → none" in page.inner_text("#history")


def test_roofline_names_its_points_and_each_results_share(study, visit):
    probes = {"uses": "probes", "axes": {"probe": ["fp32", "fp64", "global-bandwidth"]}}
    rows = study.configure({"p": probes, "m": TINY_GEMM}, {"d": POCL}).measure()
    page = visit(study)
    assert [page.locator(f"#ceilings .plot {m}").count() for m in (".curve", ".marker")] == [2, 1]
    names = {
        text.partition(":")[0] for text in page.locator("#ceilings .callout").all_text_contents()
    }
    assert names == {"fp32 roof", "fp64 roof", rows[3]["shape"]}
    assert charts_of(evidence_of(study.load()).today)[-1].name == "d+roofline"
    ((*_, ceiling, share),) = cells(page, "#ceilings")
    wanted = 100 * rows[3]["throughput"] / rows[0]["throughput"]
    assert ceiling.startswith("fp32") and float(share[:-1]) == pytest.approx(wanted, rel=0.06)


@pytest.mark.system
def test_pdf_and_markdown(swept):
    swept.command("report")
    assert (swept.root / "results/report.pdf").read_bytes().count(b"/Type /Page ") == 2
    text = (swept.root / "results/report.md").read_text()
    assert "| sizes | n=16 | a | time | ok | current | 16.00 |" in text and "<img" not in text


def test_a_comparator_that_failed_a_case_has_no_verdict_on_its_mean(study, visit, made):
    for n in (1, 2, 3):
        made.add("cpu", "w", 4, variant="old", n=n)
        made.add("cpu", "w", 1, more=WRONG if n == 3 else None, variant="new", n=n)
    page = visit(study.configure(), made.entries)
    row = page.locator(".ranking tbody tr").first.inner_text()
    assert "not ranked" in row and "was wrong in 1 case" in row
    assert "fastest" not in page.locator("body").inner_text()


def test_a_scaling_study_shows_its_curves_and_columns(study, real_record, visit):
    made = ScalingStudy(real_record, study).configure(axes=THREADS)
    made.series({1: [80] * 6, 2: [50] * 6, 8: [99] * 6}, about={8: CROWDED})
    page = visit(study, made.lines)
    assert page.locator("#main-chart .legend span").all_inner_texts() == ["a", "ideal"]
    assert page.locator("#main-chart .curve").count() == 4
    assert page.locator("#main-chart .marker[fill='var(--paper)']").count() == 2
    _, second, last = page.locator("#workload-0 tbody tr").all_inner_texts()
    assert "1.60" in second and "0.800" in second and "8 threads on 4 cores" in last
