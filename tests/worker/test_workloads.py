"""The shapes that a user's workload may take, and what goes wrong in one."""

import os
import textwrap
from pathlib import Path

import psutil
import pytest
from studies import DEVICE, SAXPY, assert_no_figure, by

FLOATS = "{'x': rng.standard_normal(500, dtype=np.float32)}"
INTEGERS = "{'x': rng.integers(0, 9, 500, dtype=np.int64) + 2**60}"
COPY = FLOATS, "{'y': x}"
SLICED = "{'x': rng.random((40, 64), dtype=np.float32)[::-2, 3::8]}"
AS_DENSE = "np.lib.stride_tricks.as_strided(x, x.shape, (32, 4))"
BROADCAST = "{'x': np.broadcast_to(rng.random(8, dtype=np.float32), (20, 8))}"
DIFFERENCE = FLOATS, "{'y': np.diff(x, prepend=np.nan)}"
SPARSE_SUM = (
    "{'x': np.vstack([np.full(4096, np.nan), rng.random((8, 4096))]).astype('f4')}",
    "{'y': x.sum(axis=1)}",
)
LONG = "def terms(self): return 4096"

# name: inputs, reference, the body of run, further methods, status, part of the reason
FORMS = {
    "in-place": (FLOATS, "{'x': 3 * x}", "x *= 3", "", "ok", None),
    "in-place-idle": (FLOATS, "{'x': 3 * x}", "pass", "", "wrong", "times the bound"),
    "integers": (INTEGERS, "{'y': x + 1}", "y[:] = x + 1", "", "ok", None),
    "integers-off-by-one": (INTEGERS, "{'y': x}", "y[:] = x; y[7] += 1", "", "wrong", "exactly"),
    "declared-type": (
        *(FLOATS, "{'y': np.argsort(x)}", "assert y.dtype == 'i4'; y[:] = np.argsort(x)"),
        *("def outputs(self): return {'y': np.int32}", "ok", None),
    ),
    "unwritten-flags": (FLOATS, "{'y': x > 99}", "pass", "", "wrong", "exactly"),
    "widened-copies": (FLOATS, "{'y': x.__imul__(x.itemsize)}", "y[:] = 8 * x", "", "ok", None),
    "one-sum": (
        FLOATS,
        "{'y': x.sum() - x[:-1].sum()}",
        "y[...] = x.sum() - x[:-1].sum()",
        "",
        "ok",
        None,
    ),
    "complex": (
        "{'x': rng.random(512).astype('c8')}",
        "{'y': np.fft.fft(x)}",
        "y[:] = np.fft.fft(x)",
        "",
        "ok",
        None,
    ),
    "half": ("{'x': rng.random(500).astype('f2')}", "{'y': 3 * x}", "y[:] = 3 * x", "", "ok", None),
    "scalar-input": (
        "{'x': rng.random(9), 'a': rng.random()}",
        "{'y': a * x}",
        "y[:] = a * x",
        "",
        "ok",
        None,
    ),
    "fortran-order": (
        "{'x': rng.random((9, 5)).T}",
        "{'x': x + 1}",
        "assert x.flags.f_contiguous; x += 1",
        "",
        "ok",
        None,
    ),
    "sliced": (
        *(SLICED, "{'y': x}", "assert x.strides == (-512, 32); y[:] = x"),
        *(LONG, "ok", None),
    ),
    "sliced-in-place": (
        *(SLICED, "{'x': 2 * x}", "assert x.strides == (-512, 32); x *= 2"),
        *("", "ok", None),
    ),
    "sliced-as-dense": (SLICED, "{'y': x}", f"y[:] = {AS_DENSE}", "", "wrong", "`y` is"),
    "sliced-changed": (SLICED, "{'y': x}", "y[:] = x; x[3, 3] = 7", "", "wrong", "was changed"),
    "broadcast": (BROADCAST, "{'y': x}", "assert x.strides == (0, 4); y[:] = x", LONG, "ok", None),
    "broadcast-output": (BROADCAST, "{'x': x + 1}", "x += 1", "", "crashed", "share memory"),
    "strides-vary": (
        *("{'x': rng.random(999)[:: next(self.steps)][:9]}", "{'y': x}", "y[:] = x"),
        *("steps = iter(range(2, 99))", "crashed", "same strides"),
    ),
    "nan": (*DIFFERENCE, "y[:] = np.diff(x, prepend=np.nan)", "", "ok", None),
    "nan-unwritten": (*DIFFERENCE, "y[1:] = np.diff(x)", "", "wrong", "should be NaN, or was"),
    "nan-in-long-sum": (*SPARSE_SUM, "y[:] = x.sum(axis=1)", LONG, "ok", None),
    "nan-beside-dropped-term": (
        *(*SPARSE_SUM, "y[:] = x[:, 1:].sum(axis=1) + 0.5"),
        *("def terms(self): return 10**6", "wrong", "small whole numbers"),
    ),
    "nan-unwritten-in-own-trial": (
        *(*COPY, "np.copyto(y, x, where=x == x)"),
        *("def trials(self, rng): return [{'x': np.full(500, np.nan, 'f4')}]", "wrong", "be NaN"),
    ),
    "learnt-not-cached": (
        *(FLOATS, "{'y': np.sort(x)}", "y[:] = np.sort(x, kind='stable')"),
        *("", "ok", None),
    ),
    "returns": (*COPY, "return x.copy()", "", "wrong", "`run` returns a result, and `y` was"),
    "returns-integers": (INTEGERS, "{'y': x}", "return {'y': x}", "", "wrong", "`y[...] = result`"),
    "returns-in-place": (FLOATS, "{'x': 3 * x}", "return 3 * x", "", "wrong", "returns a result"),
    "returns-too": (*COPY, "return np.add(x, 1, out=y)", "", "wrong", "times the bound"),
    "returned": (FLOATS, "{'z': 3 * x}", "return 3 * x", "", "ok", None),
    "returned-wrong": (FLOATS, "{'z': 3 * x}", "return 3.01 * x", "", "wrong", "`z` is off"),
    "returned-by-name": (FLOATS, "{'z': x, 'w': -x}", "return {'w': -x, 'z': x}", "", "ok", None),
    "returned-and-filled": (FLOATS, "{'y': x, 'z': -x}", "y[:] = x; return -x", "", "ok", None),
    "returned-unwritten": (FLOATS, "{'z': x}", "return np.empty_like(x)", "", "wrong", "`z` is"),
    "past-the-end": (
        *(*COPY, "np.lib.stride_tricks.as_strided(y, (501,))[:] = np.append(x, 0)"),
        *("", "wrong", "past the end of `y`"),
    ),
    "replaces-the-clock": (
        *(*COPY, "y[:] = x", "def setup(self, device): device.time = device.new_clock = None"),
        *("ok", None),
    ),
    "takes-no-output": (FLOATS, "{'z': x}", "pass", "", "wrong", "no argument for the out"),
    "small-values-lost": (
        FLOATS,
        "{'y': np.exp(10 * np.tanh(x))}",
        "y[:] = np.exp(10 * np.tanh(x)); y[y < 1e-3] = 0",
        "",
        "wrong",
        "small values",
    ),
    "small-values-kept": (FLOATS, "{'y': np.exp(8 * x)}", "y[:] = np.exp(8 * x)", "", "ok", None),
    "own-bound": (*COPY, "y[:] = 1.001 * x", "def tolerance(self): return 0.01", "ok", None),
    "own-bound-missed": (
        *COPY,
        "y[:] = 1.1 * x",
        "def tolerance(self): return 0.01",
        "wrong",
        "0.01",
    ),
    "nan-reference": (FLOATS, "{'y': x * np.nan}", "pass", "", "wrong", "reference is NaN"),
    "nothing-to-check": (FLOATS, "{}", "pass", "", "crashed", "dict of outputs"),
    "fixed-inputs": ("{'x': np.arange(99.0)}", "{'y': x}", "y[:] = x", "", "ok", None),
    "fixed-answer": (
        "{'x': np.arange(99.0)}",
        "{'y': x}",
        "y[:] = range(99)",
        "",
        "wrong",
        "halved",
    ),
    "reset": (*COPY, "y[:] = x + self.s; self.s += 1", "def reset(self): self.s = 0", "ok", None),
    "skips": (
        *COPY,
        "pass",
        "def setup(self, d): self.skip('no Tuesday')",
        "skipped",
        "no Tuesday",
    ),
    "too-large": ("{'x': np.empty(2**50)}", "{'y': x}", "pass", "", "skipped", "too little memory"),
    "raises": (*COPY, "1 / 0", "", "crashed", "ZeroDivisionError: division by zero (in raises.py"),
    "segfaults": (*COPY, "ctypes.string_at(0)", "", "crashed", "signal 11"),
    "exits": (*COPY, "os._exit(0)", "", "crashed", "exited with status 0"),
    "noisy": (*COPY, "print('{\"event\": 1}' * 9999); y[:] = x", "", "ok", None),
}


def source(inputs, reference, run, more=""):
    outputs = ", y" if "'y'" in reference else ""
    names = "x, a" if "'a'" in inputs else "x"
    return textwrap.dedent(f"""
        import ctypes, os, subprocess, time
        import numpy as np
        from provenbench import Workload

        class Form(Workload):
            n = 0
            def inputs(self, rng): return {inputs}
            def reference(self, {names}): return {reference}
            def run(self, {names}{outputs}): {run}
            {more}
    """)


# Each form is a case of this one workload, since a job for each would take far longer.
ANY_FORM = """
    import importlib
    from provenbench import Workload

    class AnyForm(Workload):
        form: str = ""

        def inputs(self, rng): ...
        def reference(self): ...
        def run(self): ...

        def __setattr__(self, name, value):
            super().__setattr__(name, value)
            if name == "form":
                super().__setattr__("__class__", importlib.import_module(f"forms.{value}").Form)
"""


@pytest.fixture(scope="module")
def rows(module_study):
    for name, form in FORMS.items():
        module_study.write(f"forms/{name}.py", source(*form[:4]))
    module_study.write("any.py", ANY_FORM)
    module_study.configure({"w": {"uses": "any.py", "axes": {"form": list(FORMS)}}})
    return by(module_study.measure(), "form")


@pytest.mark.parametrize("name", FORMS)
def test_form(rows, name):
    status, because = FORMS[name][4:]
    if status == "ok":
        assert (rows[name]["status"], rows[name]["reason"]) == ("ok", None)
        assert rows[name]["median"] > 0
    else:
        assert_no_figure(rows[name], status, because)


@pytest.mark.system
def test_device_refuses_strides_that_it_cannot_keep(study):
    for name, inputs in (("sliced", SLICED), ("turned", "{'x': rng.random((9, 5), 'f4').T}")):
        run = "assert x.strides == (4, 20); x *= 2"
        study.write(f"{name}.py", source(inputs, "{'x': 2 * x}", run, "backend = 'opencl'"))
    workloads = {name: {"uses": f"{name}.py"} for name in ("sliced", "turned")}
    rows = by(study.configure(workloads, {"d": DEVICE}).measure(), "workload")
    assert_no_figure(rows["sliced"], "skipped", "`x` is a view with gaps")
    assert (rows["turned"]["status"], rows["turned"]["reason"]) == ("ok", None)


def test_log_of_a_crash_is_kept_without_local_paths(rows, module_study):
    (record,) = (record for record in module_study.records() if record.case == "form=raises")
    assert "{study}/forms/raises.py" in record.log
    assert str(module_study.root) not in record.model_dump_json()


@pytest.mark.system
def test_crash_or_hang_costs_that_case_alone(study, tmp_path):
    pid = tmp_path / "pid"
    hang = (
        f"(open({str(pid)!r}, 'w').write(str(subprocess.Popen(['sleep', '99'], "
        "start_new_session=True).pid)), time.sleep(99))"
    )
    run = f"self.n == 1 and os.abort(); self.n == 2 and {hang}; y[:] = x"
    study.write("w.py", source(*COPY, run))
    workload = {"uses": "w.py", "axes": {"n": [0, 1, 2, 3]}}
    rows = study.configure({"w": workload}, protocol={"timeout": 5}).measure()
    assert [row["status"] for row in rows] == ["ok", "crashed", "timeout", "ok"]
    assert not psutil.pid_exists(int(pid.read_text()))


@pytest.mark.parametrize(("noise", "processes"), [(0, 9), (1000, 6)])
@pytest.mark.system
def test_one_warm_up_then_fresh_processes_until_the_median_is_known(
    study, tmp_path, noise, processes
):
    pids = tmp_path / "pids"
    setup = f"def setup(self, d): print(os.getpid(), file=open({str(pids)!r}, 'a'), flush=True)"
    study.write("w.py", source(*COPY, "time.sleep(0.002); y[:] = x", setup))
    protocol = {"processes": {"min": 6, "max": 9}, "noise": noise}
    (row,) = study.configure({"w": {"uses": "w.py"}}, protocol=protocol).measure()
    assert row["processes"] == processes
    assert len(set(pids.read_text().split()) - {str(os.getpid())}) == 1 + processes
    assert 2 <= row["min"] <= row["ci_low"] <= row["median"] <= row["ci_high"]
    assert len({process.seed for process in study.records()[0].processes}) == processes


@pytest.mark.system
def test_files_that_a_workload_reads_or_imports_enter_its_key(study):
    study.write("factor.py", "FACTOR = 2\n")
    study.write("offset.txt", "0")
    run = "import factor; y[:] = factor.FACTOR * x + self.offset"
    setup = "def setup(self, d): self.offset = float(open('offset.txt').read())"
    study.write("w.py", source(FLOATS, "{'y': 2 * x}", run, setup))
    (first,) = study.configure({"w": {"uses": "w.py"}}).measure()
    assert first["status"] == "ok"
    for name, old, new in (("factor.py", "2", "3"), ("offset.txt", "0", "1")):
        study.edit(name, old, new)
        assert study.measure()[0]["status"] == "wrong"
        study.edit(name, new, old)
        assert study.rows() == [first]


@pytest.mark.system
def test_upgrade_of_a_package_on_the_host_reruns_its_users_alone(study, tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    (site / "extra-1.0.dist-info").mkdir(parents=True)
    (site / "extra.py").touch()
    paths = filter(None, [str(site), os.environ.get("PYTHONPATH")])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    study.write("user.py", "import extra\n" + source(*COPY, "y[:] = x"))
    study.write("other.py", source(*COPY, "y[:] = x"))
    study.configure({name: {"uses": f"{name}.py"} for name in ("user", "other")}).measure()
    Path(site / "extra-1.0.dist-info").rename(site / "extra-2.0.dist-info")
    said = study.command("status").stdout
    assert "package extra 1.0 → 2.0" in said
    assert "other" not in said


@pytest.mark.parametrize("rehearse", [True, False])
def test_rehearsal_takes_the_cost_of_a_pause_out_of_the_figure(study, rehearse):
    """A call that follows a check of its output is cold. It reports that as a part's time."""
    cold = """
        def setup(self, device):
            read, self.cold = device.read, False
            device.read = lambda *arrays: (read(*arrays), setattr(self, "cold", True))

        def run(self, x, y, out):
            self.was_cold, self.cold = self.cold, False
            np.add(2 * x, y, out=out)

        def timed_parts(self):
            return {"fetch": 2e-6 if self.was_cold else 1e-6}
    """
    study.write("saxpy.py", SAXPY + cold)
    rows = by(study.configure(protocol={"rehearse": rehearse}).measure(), "metric")
    assert rows["part:fetch"]["min"] == (1e-6 if rehearse else 2e-6)
