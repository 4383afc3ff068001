"""Which charts the axes and the config make."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from invented import WRONG, Inventor

from provenbench.model.errors import Problem
from provenbench.records.record import Process
from provenbench.report.charts.scales import on_shared_scales, value_scale
from provenbench.report.charts.study_charts import charts_of

AXES = {"variant": ["scalar", "vec4", "vec8"], "n": [1024, 65536, 1048576]}


def labels(scale):
    return [text for _, text in scale.ticks]


def configured(study, figures):
    entry = {"command": "echo {variant} {n}", "check": "none", "axes": AXES, "figures": figures}
    return study.configure({"w": entry}).load()


def test_three_variants_at_three_sizes_are_lines_on_log_scales(three_by_three):
    (chart,) = charts_of(three_by_three.entries)
    (panel,) = chart.panels
    assert (panel.form, panel.x.log, panel.y.log) == ("lines", True, True)
    assert [series.name for series in chart.series] == AXES["variant"]
    assert len({series.colour for series in chart.series}) == 3
    assert labels(panel.x) == ["1,024", "65,536", "1,048,576"]
    assert all(panel.y.low < m.low < m.value < m.high < panel.y.high for m in panel.marks)
    assert "bands are 95% intervals" in chart.caption and "differ in scale" not in chart.caption


def test_a_comparator_keeps_its_colour_and_panels_share_a_scale(made):
    for workload, names in (("one", "abc"), ("two", "cb")):
        for target, ms in (("x", 1), ("y", 9)):
            for name in names:
                made.add(target, workload, ms, implementation=name, shape="wide")
    one, two = charts_of(made.entries)
    colours = [{series.name: series.colour for series in chart.series} for chart in (one, two)]
    assert colours[1].items() <= colours[0].items()
    assert [panel.title for panel in one.panels] == ["x", "y"]
    assert one.panels[0].y == one.panels[1].y and labels(one.panels[0].x) == ["a", "b", "c"]


@pytest.mark.parametrize(("cases", "form"), [(8, "dots"), (200, "ranks")])
def test_many_cases_give_a_speed_up_chart_first(made, cases, form):
    for n in range(cases):
        made.add("a", "w", 10.0 + n, implementation="old", shape=f"s{n}")
        made.add("a", "w", 5.0 + n / 2, implementation="new", shape=f"s{n}")
    made.add("a", "w", 1, more=WRONG, implementation="old", shape="lost")
    made.add("a", "w", 1, implementation="new", shape="lost")
    ratios, times = charts_of(made.entries)
    (panel,) = ratios.panels
    assert (ratios.name, times.name, panel.form, ratios.reference) == ("w+speed-up", "w", form, 1)
    assert [mark.value for mark in panel.marks] == pytest.approx([2] * cases, rel=0.03)
    assert panel.y.low < 1 and "1×" in labels(panel.y) and "over old" in panel.y.label
    assert "1 more have no comparable result" in ratios.caption


def test_many_bars_are_split_by_the_axis_with_fewest_values(made):
    for shape in range(20):
        for data in ("dense", "sparse"):
            made.add("a", "w", 1, shape=f"s{shape}", data=data)
    (chart,) = charts_of(made.entries)
    assert [(p.title, len(p.marks)) for p in chart.panels] == [("dense", 20), ("sparse", 20)]


def test_a_failure_among_grouped_bars_says_whose_it_is(made):
    for shape in "xy":
        made.add("a", "w", [1] * 3, variant="good", shape=shape)
        made.add("a", "w", 1, more=WRONG, variant="bad", shape=shape)
    (chart,) = charts_of(made.entries)
    assert [mark.text for mark in chart.panels[0].marks] == ["1.00", "bad: wrong"] * 2


@pytest.mark.parametrize("products", [1, 3])
def test_a_caption_says_where_fp32_is_split(made, products):
    details = {"arithmetic": "matrix-fp16", "products": str(products)}
    made.add("gpu", "w", 1, about={"details": details}, implementation="builtin")
    (chart,) = charts_of(made.entries)
    assert ("its FP32 is built from split products" in chart.caption) == (products > 1)


def test_a_cases_parts_keep_their_own_scale_beside_the_published(made, real_record):
    published = Inventor(real_record)
    for own, slowness in ((made, 1), (published, 2)):
        for size, ms in (("small", 1), ("large", 1000)):
            part = {"metrics": {"part:blur": real_record.metrics["time"]}}
            part["processes"] = [Process(samples={"part:blur": [ms * slowness]})]
            own.add("a", "w", 1, more=part, size=size)
    here, there = on_shared_scales([*charts_of(made.entries), *charts_of(published.entries)])
    assert [panel.y for panel in here.panels] == [panel.y for panel in there.panels]
    assert [panel.y.high for panel in here.panels] == pytest.approx([2.08, 2080])


def test_a_caption_claims_no_interval_where_none_is_drawn(made):
    made.add("a", "w", [1])
    (chart,) = charts_of(made.entries)
    assert chart.panels[0].marks[0].low is None and "95%" not in chart.caption


def test_the_config_chooses_roles_scales_title_and_size(three_by_three, study):
    first = {"x": "variant", "hue": "n", "yscale": "linear", "title": "Mine", "size": [3.4, 2.5]}
    figures = [
        first,
        {"baseline": "vec4", "xscale": "linear"},
        {"col": "variant", "measure": "p95"},
    ]
    bars, ratios, tails = charts_of(three_by_three.entries, configured(study, figures))
    assert [chart.name for chart in (bars, ratios, tails)] == ["w", "w+2", "w+3"]
    assert (bars.title, bars.inches, bars.panels[0].form) == ("Mine", [3.4, 2.5], "bars")
    assert labels(bars.panels[0].x) == AXES["variant"] and "pdf" in bars.formats
    assert [series.name for series in ratios.series] == ["scalar", "vec8"]
    assert [m.value for m in ratios.panels[0].marks] == pytest.approx([0.5, 2] * 3, rel=0.03)
    assert not ratios.panels[0].x.log
    assert [panel.title for panel in tails.panels] == AXES["variant"] and "95%" not in tails.caption


@pytest.mark.parametrize(
    ("figure", "said"),
    [
        ({"hue": "varient"}, "figures.hue: no such axis `varient`; did you mean `variant`?"),
        ({"x": "n", "col": "n"}, "`n` is already the figure's `x`"),
        ({"measure": "thruput"}, "did you mean `throughput`?"),
        ({"hue": "variant", "baseline": "vec"}, "no such value `vec`"),
        ({"baseline": "vec4", "measure": "p95"}, "gives no speed-up"),
        ({"yscale": "logarithmic"}, "no such value"),
        ({"size": [900, 2]}, "figures.size"),
    ],
)
def test_a_mistake_in_figures_is_named(study, figure, said):
    with pytest.raises(Problem) as raised:
        configured(study, figure)
    assert said in str(raised.value)


@given(
    st.lists(st.floats(-1e12, 1e12).map(lambda value: round(value, 9)), max_size=4),
    st.booleans(),
    st.booleans(),
)
def test_a_scale_holds_its_values_and_its_ticks_differ(values, log, from_zero):
    scale = value_scale("", values, log=log, from_zero=from_zero)
    assert scale.low < scale.high and all(scale.low <= value <= scale.high for value in values)
    assert 2 <= len(set(labels(scale))) == len(scale.ticks) <= 7
