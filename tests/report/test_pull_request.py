"""The Markdown of a comparison."""

import dataclasses

import pytest
from invented import WRONG, Inventor

from provenbench.analysis.compare.comparison import compare
from provenbench.analysis.compare.selections import Selection
from provenbench.report.text.pull_request import comparison_markdown


@pytest.fixture(scope="module")
def table(real_record):
    made = Inventor(real_record)
    for name, ms in {"level": 1, "some": 2, "most": 446, "faster": 0.001, "broken": 1}.items():
        made.add("a", "w", 1, benchmark=name)
        made.add("b", "w", ms, benchmark=name, more=WRONG if name == "broken" else None)
    made.add("b", "w", 1, benchmark="new")
    sides = ([e for e in made.entries if e.target == name] for name in "ab")
    return compare(*(Selection("", entries, [], one_target=True) for entries in sides))


def test_regressions_lead_with_the_largest_and_the_rest_is_folded(table):
    text = comparison_markdown(table, ("a", "b"), 0.05)
    shown, _, folded = text.partition("<details>")
    assert shown.startswith("### 2 regressions and 1 failure: b (B) against a (A)\n")
    names = [line.split("=")[1].split()[0] for line in shown.splitlines() if "benchmark=" in line]
    assert names == ["most", "some", "broken"]
    for summary in ("1 better", "1 added in B", "1 same"):
        assert f"<summary>{summary}</summary>" in folded


def test_names_become_no_markup_and_notify_nobody(table):
    named = [dataclasses.replace(table[1], case="a<b>|`c` @team #2 :tada: std::sort::d")]
    cell = r"a&lt;b>\|<code>c</code> <code>@team</code> <code>#2</code> <code>:tada:</code> std::"
    assert cell + "sort::d |" in comparison_markdown(named, ("a", "b"), 0.05)


def test_five_thousand_rows_fit_in_a_comment_and_each_is_counted(table):
    long = "|<𝄞>" * 100
    many = [dataclasses.replace(item, case=f"{item.case} {long}") for item in table] * 834
    text = comparison_markdown(many, ("a", "b"), 0.05)
    assert len(text.encode()) < 65_536
    assert text.startswith("### 1,668 regressions and 834 failures")
    regressions, failures = text.partition("<details>")[0].split("**Failed")
    assert "benchmark=some" not in regressions and "benchmark=broken" in failures
    assert f"{1668 - regressions.count('benchmark=most'):,} more not shown" in regressions
    assert text.count("<details>") == text.count("</details>") == 4
