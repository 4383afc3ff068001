"""What seaborn draws must be the summary's own values: it may compute none."""

import numpy as np
import pytest
from invented import Inventor

from provenbench.analysis.summary import summary_of
from provenbench.report.chart import Chart
from provenbench.report.charts import charts_of
from provenbench.report.figures import draw, save

WRONG = {"status": "wrong", "reason": "off by one", "processes": []}


@pytest.fixture
def made(real_record):
    return Inventor(real_record)


def chart_of(made):
    (chart,) = charts_of(summary_of(made.entries))
    return Chart.from_json(chart.to_json())  # as it passes between jobs


def test_bars_are_medians_with_their_intervals(made):
    made.add("a", "w", [1, 2, 3, 4, 5, 60])
    made.add("b", "w", 1, more=WRONG)
    made.add("_$c$", "w", [7, 8, 9])
    (axes,) = draw(chart_of(made)).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b", "_$c$"]
    assert [bar.get_width() for bar in sorted(axes.patches, key=lambda b: b.get_y())] == [3.5, 0, 8]
    ends = [segment.tolist() for segment in axes.collections[0].get_segments() if len(segment)]
    assert ends == [[[1, 0], [60, 0]], [[7, 2], [9, 2]]]
    assert [text.get_text() for text in axes.texts] == ["3.50", "wrong", "8.00"]


def test_line_breaks_at_a_failed_size(made):
    for n in (5, 4, 3, 2, 1):
        made.add("a", "w", [10 * n] * 3, more=WRONG if n == 3 else None, n=n)
    (axes,) = draw(chart_of(made)).axes
    drawn = [line.get_xydata() for line in axes.lines if len(line.get_xydata())]
    assert np.array_equal(drawn, [[[1, 10], [2, 20]], [[4, 40], [5, 50]]])
    assert [text.get_text() for text in axes.get_legend().texts] == [" a (1 with no figure)"]


def test_same_chart_gives_the_same_files(made, tmp_path):
    made.add("a", "w", 1)
    forms = ("png", "svg", "pdf")
    save(chart_of(made), [tmp_path / f"one.{form}" for form in forms])
    save(chart_of(made), [tmp_path / f"two.{form}" for form in reversed(forms)])
    for form in forms:
        assert (tmp_path / f"one.{form}").read_bytes() == (tmp_path / f"two.{form}").read_bytes()
