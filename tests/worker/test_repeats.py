"""Repeats that flatter a short call. The clock here is invented, so no test depends on speed."""

from studies import SAXPY, by

from provenbench.analysis.summary import rows_of, summary_of
from provenbench.records.evidence import lines_of
from provenbench.report.text.footers import cautions

LEARNING = """
        way: str = "steady"

        def setup(self, device):
            import random
            self.last, self.repeats, noise = None, 0, random.Random(1)
            mark = device.scratch / self.way
            is_later = mark.exists()
            mark.touch()

            from provenbench.worker.timing.clocks import Clock

            def time(clock, call):
                call()
                if self.way == "once" and is_later:
                    return 2.0  # too long for new inputs to be tried
                learnt = self.way in ("learns", "once") and self.repeats > 1
                disturbed = self.way == "noisy" and noise.random() < 0.1
                return 0.01 if learnt else 0.09 if disturbed else 0.014
            Clock.time = time

        def run(self, x, y, out):
            self.repeats = self.repeats + 1 if x[0] == self.last else 0
            self.last = x[0]
            np.add(2 * x, y, out=out)
"""


def test_row_says_when_repeats_flatter_it(study):
    study.write("w.py", SAXPY + LEARNING)
    workload = {"uses": "w.py", "axes": {"way": ["steady", "noisy", "once", "learns"]}}
    rows = by(study.configure({"w": workload}).measure(), "way")
    details = {way: row["details"] for way, row in rows.items()}
    assert details == {"steady": None, "noisy": None, "once": None, "learns": "repeat_gain=1.4"}
    (note,) = (note for record in study.records() for note in record.about["notes"])
    assert "flatter way=learns" in note and "1.4 times" in note
    assert cautions(rows_of(summary_of(lines_of(study.load())))) == [
        "cpu, w [way=learns]: repeated inputs flatter the time, by up to 1.4×."
    ]
