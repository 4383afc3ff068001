from invented import Inventor

from provenbench.analysis import whole_study
from provenbench.analysis.summary import summary_of
from provenbench.records.evidence import lines_of
from provenbench.records.store import Store
from provenbench.report.text.exports import as_dicts


def test_parallel_batches_give_the_rows_of_one_pass(study, monkeypatch, capsys):
    study.says("right, took 1 ms").measure()
    loaded, made = study.load(), Inventor(study.records()[0])
    store = Store(loaded.results)
    for day in range(1, 12):
        more = {"date": f"2020-01-{(day * 5) % 11 + 1:02}T00:00:00Z", "basis": "0" * 64}
        store.add(made.add("cpu", "plain", day, more=more, n=day))
        store.add(made.add("cpu", "net", day, about={"total": ("layer", 11)}, more=more, layer=day))
    study.write("results/records/cpu/plain/damaged.json", "{")
    monkeypatch.setattr(whole_study, "FILES_PER_BATCH", 4)
    rows = as_dicts(whole_study.whole_summary(loaded))
    assert "damaged.json: damaged" in capsys.readouterr().err
    assert rows == as_dicts(summary_of(lines_of(loaded, everything=True)))
    assert len(rows) == 24 and [row["layer"] for row in rows].count("total") == 1
