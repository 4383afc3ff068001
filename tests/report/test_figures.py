"""What seaborn draws must be the summary's own values: it may compute none."""

import logging
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from invented import WRONG
from PIL import Image

from provenbench.report.charts.chart import Chart
from provenbench.report.charts.figures import draw, save
from provenbench.report.charts.study_charts import charts_of


def chart_of(made):
    (chart,) = charts_of(made.entries)
    return Chart.from_json(chart.to_json())  # as it passes between jobs


def test_bars_are_medians_and_each_number_stands_at_its_own(made):
    made.add("a", "w", [1, 2, 3, 4, 5, 20])
    made.add("b", "w", 1, more=WRONG)
    made.add("_$c$", "w", [7, 8, 9])
    (axes,) = draw(chart_of(made)).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b", "_$c$"]
    assert [(bar.get_width(), bar.get_center()[1]) for bar in axes.patches] == [(3.5, 0), (8, 2)]
    assert [list(ends[:, 0]) for ends in axes.collections[0].get_segments()] == [[1, 20], [7, 9]]
    numbers = [(text.get_text(), text.xy[0]) for text in axes.texts]
    assert numbers == [("3.50", 3.5), ("wrong", 0), ("8.00", 8)]


def test_line_breaks_at_a_failed_size(made):
    for n in (5, 4, 3, 2, 1):
        made.add("a", "w", [10 * n] * 3, more=WRONG if n == 3 else None, n=n)
    *stretches, cross = draw(chart_of(made)).axes[0].lines
    drawn = [line.get_xydata() for line in stretches]
    assert np.array_equal(drawn, [[[1, 10], [2, 20]], [[4, 40], [5, 50]]])
    assert (cross.get_marker(), list(cross.get_xdata())) == ("x", [3])


def test_same_chart_gives_the_same_files_of_its_size_with_their_text(three_by_three, tmp_path):
    chart = Chart(**vars(chart_of(three_by_three)) | {"inches": [3.5, 3]})
    forms = ("png", "svg", "pdf")
    save(chart, [tmp_path / f"one.{form}" for form in forms])
    save(chart, [tmp_path / f"two.{form}" for form in reversed(forms)])
    for form in forms:
        assert (tmp_path / f"one.{form}").read_bytes() == (tmp_path / f"two.{form}").read_bytes()
    assert Image.open(tmp_path / "one.png").size == (1050, 900)
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "one.svg").getroot().itertext()}
    assert {"vec4", "65,536", "time (ms), log scale"} <= texts
    pdf = (tmp_path / "one.pdf").read_bytes()
    assert b"/CIDFontType2" in pdf and b"/Type3" not in pdf


def test_a_value_stays_text_in_the_svg(made, tmp_path):
    for flag in ("\x1b[1m<b>$x$</b>", "plain"):
        made.add("a", "w", 1, flag=flag)
    save(chart_of(made), [tmp_path / "w.svg"])
    assert "[1m<b>$x$</b>" in "".join(ElementTree.parse(tmp_path / "w.svg").getroot().itertext())


def test_a_size_too_small_for_its_labels_is_named(made, tmp_path, caplog):
    made.add("a target with a very long name indeed", "w", 1)
    save(Chart(**vars(chart_of(made)) | {"inches": [1.5, 2]}), [tmp_path / "w.svg"])
    assert "`size` leaves no room" in caplog.text


@pytest.mark.parametrize(("name", "missing"), [("𝒜", None), ("行列", "Noto Sans CJK")])
def test_an_installed_font_draws_or_the_missing_one_is_named(
    made, tmp_path, monkeypatch, caplog, name, missing
):
    installed = Path(matplotlib.get_data_path(), "fonts/ttf")
    fonts = [str(path) for path in installed.glob("STIXGeneral*.ttf")]
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", lambda: fonts)
    made.add(name, "w", 1)
    with caplog.at_level(logging.WARNING, "provenbench"):
        save(chart_of(made), [tmp_path / "w.pdf"])
    assert missing in caplog.text if missing else not caplog.text
    assert (b"STIXGeneral" in (tmp_path / "w.pdf").read_bytes()) == (not missing)
