"""A setting that one function changes reaches no other function, the reference or the caller."""

import gc
import os

import numpy as np
import pytest
import threadpoolctl
from studies import SAXPY

import provenbench as pb


def plain_state():
    threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    return str([os.sched_getaffinity(0), np.geterr(), gc.isenabled(), threads])


def change_plain_state():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    np.seterr(divide="ignore")
    gc.disable()
    threadpoolctl.threadpool_limits(1)


def check_kept_apart(state, change):
    """Run a function that calls `change` only once, beside one that changes nothing."""
    states = {"changing": [], "plain": [], "reference": []}

    def noting(name):
        def function(x):
            if name == "changing" and not states[name]:
                change()
            states[name].append(state())
            return x + 1

        return function

    before = state()
    functions = {name: noting(name) for name in ("changing", "plain")}
    table = pb.bench(functions, lambda rng: (rng.random(8),), noting("reference"), seconds=0.01)
    assert list(table["status"]) == ["ok", "ok"]
    assert set(states["plain"]) == {before} == {state()}
    (changed,) = set(states["changing"])
    assert changed != before and changed not in states["reference"]
    return set(states["reference"])


def test_threads_affinity_and_error_state_stay_with_their_function():
    check_kept_apart(plain_state, change_plain_state)


@pytest.mark.parametrize("switch", ["matmul precision", "fp32_precision"])
def test_pytorchs_settings_stay_with_their_function(torch, switch):
    backends = torch.backends

    def state():
        return (
            torch.get_num_threads(),
            torch.is_grad_enabled(),
            torch.get_default_dtype(),
            torch.get_default_device(),
            backends.cuda.matmul.fp32_precision,
            backends.mkldnn.matmul.fp32_precision,
            backends.cudnn.conv.fp32_precision,
            backends.cudnn.benchmark,
            backends.cuda.flash_sdp_enabled(),
            bool(np.float32(1e-38) / 4),
        )

    def change():
        torch.set_num_threads(torch.get_num_threads() + 1)
        torch.set_grad_enabled(False)
        torch.set_default_dtype(torch.float64)
        torch.set_default_device("meta")
        backends.cudnn.benchmark = True
        backends.cuda.enable_flash_sdp(False)
        torch.set_flush_denormal(True)
        if switch == "fp32_precision":
            backends.fp32_precision = "tf32"
        else:
            torch.set_float32_matmul_precision("medium")
            backends.cudnn.allow_tf32 = False

    backends.cudnn.allow_tf32 = True  # the default, which a test of the judge may have changed
    assert check_kept_apart(state, change) == {state()}
    assert torch.get_float32_matmul_precision() == "highest" and backends.cudnn.allow_tf32


@pytest.mark.parametrize("interrupted", ["function", "reference"])
def test_caller_gets_its_settings_back_after_an_interrupt(interrupted):
    def interrupt(x):
        change_plain_state()
        raise KeyboardInterrupt

    before = plain_state()
    given = {"function": np.negative, "reference": np.negative, interrupted: interrupt}
    with pytest.raises(KeyboardInterrupt):
        pb.bench(given["function"], lambda rng: (rng.random(8),), given["reference"])
    assert plain_state() == before


def test_setting_reaches_no_other_case_of_a_sweep_and_no_reference(study):
    changing = """
        way: int = 0

        def setup(self, device):
            assert np.geterr()["divide"] == "warn"

        def reference(self, x, y):
            assert np.geterr()["divide"] == "warn"
            return {"out": 2 * x + y}

        def run(self, x, y, out):
            np.seterr(divide="ignore")
            np.add(2 * x, y, out=out)
"""
    study.write("w.py", SAXPY + changing)
    rows = study.configure({"w": {"uses": "w.py", "axes": {"way": [1, 2]}}}).measure()
    assert [row["status"] for row in rows] == ["ok", "ok"]
