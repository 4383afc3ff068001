"""A user's own stateful workload, with a data set."""

import gzip
import hashlib

import pytest
from studies import assert_no_figure, by

from provenbench.model.errors import Problem

START = b"1 2 3 4"
DECAY = """
    import numpy as np
    from provenbench import Stateful, Wrong

    class Decay(Stateful):
        way: str = "honest"
        unit_of_work = "cells"

        def setup(self, device):
            self.first = np.loadtxt(device.dataset("start") / "x.txt", np.float32)

        def length(self):
            return 20

        def start(self):
            self.x = self.first.copy()

        def advance(self, steps):
            lazy = {"one-for-many": 1, "stops-early": min(steps, 9)}
            for _ in range(lazy.get(self.way, steps)):
                self.x *= 0.9001 if self.way == "inexact" else 0.9

        def state(self):
            return {"x": self.x}

        def reference_step(self, number, before, after):
            return {"x": 0.9 * before["x"]}

        def converged(self, state):
            if state["x"][0] > 0.2:
                raise Wrong("too much is left")
            return {"left": state["x"][0]}

        def work_per_step(self):
            return 4
"""


def configure(study, content=START, name="x.gz", **axes):
    study.write("decay.py", DECAY)
    (study.root / name).write_bytes(gzip.compress(content))
    file = {"sha256": hashlib.sha256(START).hexdigest(), "sources": ["absent.txt", "x.gz"]}
    workload = {"uses": "decay.py", "data": "start", "axes": axes}
    return study.configure({"w": workload}, datasets={"start": {"files": {"x.txt": file}}})


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVENBENCH_CACHE", str(tmp_path / "cache"))


@pytest.mark.system
def test_steps_and_convergence_are_gated(study):
    ways = ["honest", "inexact", "one-for-many", "stops-early"]
    done = configure(study, way=ways).command("run", status=1)
    rows = by(study.rows(), "way")
    honest = rows["honest"]
    assert (honest["left"], honest["steps"]) == (pytest.approx(0.9**20, rel=1e-5), 20)
    assert honest["throughput"] == pytest.approx(80 / honest["median"] * 1e3)
    assert "cells/s" in done.stdout and "0.122" in done.stdout
    assert_no_figure(rows["inexact"], "wrong", "step 1: `x` is off")
    assert_no_figure(rows["one-for-many"], "wrong", "3 steps in one call")
    assert_no_figure(rows["stops-early"], "wrong", "too much is left")
    study.command("bundle")
    study.command("reproduce", "results/bundle.zip", "again", "--unpack-only")
    assert (study.root / "again/x.gz").exists()


def test_axis_keeps_its_column(study):
    configure(study, steps=[7])
    study.edit("decay.py", "    way:", "    steps = 1\n    way:")
    (row,) = study.measure()
    assert (row["status"], row["steps"]) == ("ok", 7)


@pytest.mark.system
def test_data_is_fetched_once_and_again_if_damaged(study, tmp_path):
    configure(study).measure()
    (copy,) = tmp_path.glob("cache/datasets/*/x.txt")
    copy.write_text("4 3 2 1")
    configure(study, way="again").measure()
    assert copy.read_bytes() == START
    (study.root / "x.gz").unlink()
    study.edit("config/config.yaml", "again", "honest-too")
    assert study.measure()[0]["status"] == "ok"


@pytest.mark.parametrize(
    ("options", "said"), [({"content": b"4 3 2 1"}, "refused"), ({"name": "y"}, "PROVENBENCH_DATA")]
)
def test_other_or_missing_data_is_never_measured(study, options, said):
    with pytest.raises(Problem, match=said):
        configure(study, **options).measure()
    assert study.records() == []


def test_no_stand_in_takes_a_shipped_name(study):
    files = {"train-labels-idx1-ubyte": {"sha256": "0" * 64, "sources": "made-up"}}
    study.configure({"m": {"uses": "mlp"}}, datasets={"fashion-mnist": {"files": files}})
    with pytest.raises(Problem, match="give other data another name"):
        study.load()


MASKED = """
    import numpy as np
    from provenbench import Stateful

    class Front(Stateful):
        # Distances spread from the left, and NaN from the right.
        way: str = "honest"

        def length(self):
            return 10

        def start(self):
            self.x, self.steps = np.array([1, *[np.inf] * 30, np.nan], np.float32), 0
            self.x *= np.nan if self.way == "all-nan" else 1

        def stepped(self, x):
            x = np.minimum(x, np.append(x[1:] + 1, np.inf))
            return np.where(np.isnan(x), x, np.fmin(x, np.append(np.inf, x[:-1] + 1)))

        def advance(self, steps):
            for _ in range(steps):
                self.x, self.steps = self.stepped(self.x).astype(np.float32), self.steps + 1
                if self.way == "inexact":
                    self.x[self.steps] *= 1.01
                if self.way == "loses-nan":
                    self.x[-1] = 0
                if self.steps == 8 and self.way == "nan-in-run" and steps > 1:
                    self.x[5] = np.nan
                if self.steps == 8 and self.way == "diverges":
                    self.x[5] = np.nan

        def state(self):
            return {"x": self.x}

        def reference_step(self, number, before, after):
            return {"x": self.stepped(before["x"])}
"""


def test_nan_and_infinity_are_right_where_a_checked_step_gives_them(study):
    faults = {
        "inexact": "step 1: `x` is off",
        "loses-nan": "step 1: `x` should be NaN",
        "diverges": "step 8: `x` is NaN",
        "nan-in-run": "single steps do not",
        "all-nan": "in every element",
    }
    study.write("w.py", MASKED)
    workload = {"uses": "w.py", "axes": {"way": ["honest", *faults]}}
    rows = by(study.configure({"w": workload}).measure(), "way")
    assert (rows["honest"]["status"], rows["honest"]["reason"]) == ("ok", None)
    for way, because in faults.items():
        assert_no_figure(rows[way], "wrong", because)
