"""A case's process holds nothing of another case, and a passing trouble is not kept."""

import os
import textwrap

import pytest
from studies import SAXPY, assert_no_figure, by, passed

PROBING = """
    import ctypes, os, sys, threading

    def details(self):
        libm = ctypes.CDLL("libm.so.6")
        found = {
            "rounding": libm.fegetround(),
            "threads": threading.active_count(),
            "loaded": "libresolv" in open("/proc/self/maps").read(),
            "imported": "colorsys" in sys.modules,
            "variable": "LEFT" in os.environ,
        }
        if not hasattr(self, "found"):
            self.found = found
            with open("seen", "a") as file:
                print(os.getpid(), *found.values(), file=file)
        libm.fesetround(0x800)
        threading.Thread(target=threading.Event().wait).start()
        ctypes.CDLL("libresolv.so.2")
        import colorsys
        os.environ["LEFT"] = "1"
        return {}

    Saxpy.details = details
"""


def test_every_case_starts_from_the_same_state(study):
    study.write("saxpy.py", textwrap.dedent(SAXPY) + textwrap.dedent(PROBING))
    passed(study.configure({"w": {"uses": "saxpy.py", "axes": {"n": [10, 20, 30]}}}).measure())
    lines = [line.split(" ", 1) for line in (study.root / "seen").read_text().splitlines()]
    assert len({pid for pid, _ in lines}) == len(lines) == 6
    assert {state for _, state in lines} == {"0 1 False False False"}


@pytest.mark.parametrize("uses_blas", [False, True])
def test_small_reference_leaves_the_blas_pool_as_the_workload_did(study, uses_blas):
    counting = f"""
        import os, threadpoolctl

        def counts():
            return len(os.listdir("/proc/self/task")), threadpoolctl.threadpool_info()

        def setup(self, device):
            if {uses_blas}:
                np.ones((300, 300)) @ np.ones((300, 300))
            self.before = counts()

        Saxpy.setup = setup
        Saxpy.extra_columns = lambda self: {{"unchanged": int(counts() == self.before)}}
    """
    study.write("saxpy.py", textwrap.dedent(SAXPY) + textwrap.dedent(counting))
    (row,) = passed(study.configure({"w": {"uses": "saxpy.py"}}).measure())
    assert row["unchanged"] == 1


def test_only_a_failure_that_the_key_explains_is_final(study):
    troubles = """
        import errno, os
        from provenbench.model.workload import Unavailable

        def setup(self, device):
            if self.n == 1:
                self.skip("never")
            if os.umask(0o022) == 0o023:  # a state of the machine, which no key holds
                busy = OSError(errno.EAGAIN, "busy")
                raise {2: MemoryError(), 3: Unavailable("no driver"), 4: busy}[self.n]

        Saxpy.setup = setup
    """
    study.write("saxpy.py", textwrap.dedent(SAXPY) + textwrap.dedent(troubles))
    study.configure({"w": {"uses": "saxpy.py", "axes": {"n": [1, 2, 3, 4]}}})
    usual = os.umask(0o023)
    try:
        first = by(study.measure(), "n")
    finally:
        os.umask(usual)
    assert_no_figure(first[2], "skipped", "too little memory")
    assert_no_figure(first[3], "skipped", "no driver")
    assert_no_figure(first[4], "crashed", "busy")
    second = by(study.measure(), "n")
    assert second[1]["id"] == first[1]["id"]
    assert [second[n]["status"] for n in (2, 3, 4)] == ["ok"] * 3
