"""The figure and the sentences of a scaling study, and figures with a `baseline`."""

import pytest
from invented import WRONG
from scaled import CROWDED, THREADS, ScalingStudy

from provenbench.model.errors import Problem
from provenbench.report.charts.study_charts import charts_of
from provenbench.report.page.contents import contents_from
from provenbench.report.page.rendering import as_markdown


@pytest.fixture
def made(real_record, study):
    return ScalingStudy(real_record, study)


def charts(made):
    return charts_of(made.lines, made.study)


def lines_of(chart, panel=0):
    marks = chart.panels[panel].marks
    return {
        series.name: [mark.value for mark in marks if mark.series == number]
        for number, series in enumerate(chart.series)
    }


def near(**lines):
    return {name: pytest.approx(values, rel=0.02) for name, values in lines.items()}


def test_the_first_figure_has_speed_up_and_efficiency_with_their_ideal_lines(made):
    made.configure(axes={"threads": [2, 4, 8]})
    made.series({2: 80, 4: 40, 8: 32}).series({2: 60, 4: 40, 8: 60}, "b", about={8: CROWDED})
    scaling, times = charts(made)
    assert (scaling.name, times.name) == ("w", "w+time")
    assert lines_of(scaling) == near(a=[1, 2, 2.5], b=[1, 1.5, 1], ideal=[1, 2, 4])
    assert lines_of(scaling, 1) == near(a=[1, 1, 0.625], b=[1, 0.75, 0.25], ideal=[1, 1, 1])
    for panel in scaling.panels:
        assert [(mark.series, mark.x) for mark in panel.marks if mark.hollow] == [(1, 8)]
        assert all(panel.y.low <= mark.value <= panel.y.high for mark in panel.marks)
    assert "Hollow: more threads or ranks than cores" in scaling.caption
    assert scaling.panels[0].y.label == "speed-up over threads=2"
    assert "differ in scale" not in scaling.caption


def test_series_with_different_baselines_get_separate_ideal_lines(made):
    made.configure(cases=[{"n": n, "threads": n * factor} for n in (1, 4) for factor in (1, 2)])
    made.series({1: 8, 2: 4}, n=1).series({4: 9, 8: 6}, n=4)
    scaling, _ = charts(made)
    assert [panel.title for panel in scaling.panels[::2]] == ["over threads=1", "over threads=4"]
    assert lines_of(scaling, 2) == near(**{"n 1": [], "n 4": [1, 1.5], "ideal": [1, 2]})


def test_more_series_than_colours_get_a_row_of_panels_each(made):
    made.configure(axes=THREADS | {"job": list("abcdefghijk")})
    for job in "abcdefghijk":
        made.series({1: [8], 2: [4]}, job=job)
    first, second, *_ = charts(made)
    assert [panel.title for panel in (*first.panels, *second.panels)][::2] == list("abcdefghijk")


def test_the_report_leads_with_the_largest_count_that_had_enough_cores(made):
    made.configure(axes=THREADS)
    made.series({1: [90] * 6, 2: [50] * 6, 4: [45] * 6, 8: [99] * 6}, about={8: CROWDED})
    contents = contents_from(made.study, made.evidence)
    assert contents.answer.headline == (
        "In strong scaling, w on a has a speed-up of 2.00× at threads=4 over threads=1 "
        "(95% interval 2.00–2.00), an efficiency of 0.500 (0.500–0.500)."
    )
    assert "stops paying at threads=2: threads=4 is 1.11× as fast" in contents.answer.detail
    assert "too few cores (8 threads on 4 cores)" in contents.answer.detail
    assert "| 1.800 | 1.800 | 1.800 | 0.9000 |" in as_markdown(contents)


@pytest.mark.parametrize(
    ("of_b", "said"),
    [
        ({1: 8, 4: 4}, "speed-ups of 2.00× to 4.00× at threads=4 over threads=1, which are"),
        ({1: 8, 2: 8}, "efficiencies of 0.500 to 1.00 at the largest count of each series"),
    ],
)
def test_the_report_leads_with_the_range_of_several_series(made, of_b, said):
    made.configure(axes=THREADS).series({1: [8] * 6, 4: [2] * 6})
    made.series({count: [ms] * 6 for count, ms in of_b.items()}, "b")
    headline, detail = contents_from(made.study, made.evidence).answer
    assert said in headline and "At the top, w on a" in detail and "bottom, w on b" in detail


def test_a_failed_baseline_is_named_in_the_answer_and_the_caption(made):
    made.configure(axes=THREADS).series({1: 1, 2: 4, 4: 2}, more={1: WRONG})
    contents = contents_from(made.study, made.evidence)
    why = "There is no speed-up for w on a: the baseline, threads=1, was wrong."
    assert contents.answer == ("The strong scaling of w is not known.", why)
    assert why in contents.charts[0].caption and lines_of(contents.charts[0])["a"] == [None] * 3


@pytest.mark.parametrize(
    ("kind", "figure", "of_a", "of_b"),
    [
        (None, {"hue": "target", "measure": "speed-up", "baseline": 1}, [1, 2, 4], [1, 1, 2]),
        (None, {"baseline": 2}, [0.5, 1, 2], [1, 1, 2]),
        ("strong", {"measure": "speed-up"}, [1, 2, 4], [1, 1, 2]),
    ],
)
def test_a_baseline_may_be_a_value_of_x(made, kind, figure, of_a, of_b):
    made.configure(kind, axes=THREADS, figures=[{"x": "threads"} | figure])
    (chart,) = charts(made.series({1: 8, 2: 4, 4: 2}).series({1: 6, 2: 6, 4: 3}, "b"))
    assert {name: lines_of(chart)[name] for name in "ab"} == near(a=of_a, b=of_b)
    assert chart.panels[0].y.label.startswith("speed-up over threads")


def test_a_weak_study_may_have_a_baseline_above_its_least_count(made):
    made.configure("weak", axes=THREADS, figures=[{"x": "threads", "baseline": 2}])
    (chart,) = charts(made.series({1: 4, 2: 8, 4: 10}))
    assert {"a": lines_of(chart)["a"]} == near(a=[1, 1, 1.6])


@pytest.mark.parametrize(
    ("figure", "why"),
    [
        ({"hue": "target", "baseline": "c"}, "the baseline `c` names nothing that has a result"),
        ({"x": "threads", "baseline": 8}, "the baseline `8` names nothing that has a result"),
        ({"x": "threads", "baseline": 1}, "the baseline `1` failed"),
        ({"hue": "target", "measure": "speed-up"}, "no two results of equal work"),
    ],
)
def test_no_other_measure_stands_in_for_a_speed_up(made, capsys, figure, why):
    made.configure(None, axes=THREADS, figures=[figure])
    (chart,) = charts(made.series({1: 8, 2: 4, 4: 2}, more={1: WRONG}))
    assert {mark.value for panel in chart.panels for mark in panel.marks} == {None}
    assert why in chart.title and why in capsys.readouterr().err


def test_a_baseline_that_is_no_value_of_hue_or_x_is_a_mistake(made):
    with pytest.raises(Problem, match="no such value `3`"):
        made.configure(None, axes=THREADS, figures=[{"x": "threads", "baseline": 3}])
