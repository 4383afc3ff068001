"""The judge's check of a candidate's clock, on a machine whose load is scripted."""

import itertools

import pytest

from provenbench.model.workload import Wrong


class ScriptedProcess:
    """Reports 1 ms for each call, while its requests take longer by the given delays."""

    pid = 0

    def __init__(self, call_delays_ms, empty_delays_ms):
        self.delays_ms = {False: call_delays_ms, True: empty_delays_ms}
        self.now_ns = 0

    def request(self, method, call):
        self.now_ns += (1 + next(self.delays_ms[call.is_empty])) * 1e6
        return 1.0, 0.0

    def pause(self):
        pass


def check(torch, call_delays_ms, empty_delays_ms):
    from provenbench.worker.backends.torch import device_at
    from provenbench.worker.judging.processes import RemoteClock

    process = ScriptedProcess(call_delays_ms, empty_delays_ms)
    clock = RemoteClock(process, device_at(torch.device("cpu")), {})
    clock._now_ns = lambda: process.now_ns
    clock.close()


@pytest.mark.parametrize("lucky", [1, 3, 20])
def test_only_hidden_work_is_refused_when_load_sets_in(torch, lucky):
    def empty_delays_ms():
        return itertools.chain([0.1] * lucky, itertools.repeat(20))

    check(torch, itertools.repeat(20), empty_delays_ms())
    with pytest.raises(Wrong, match="at least 8 ms more"):
        check(torch, itertools.repeat(28), empty_delays_ms())


def test_delayed_empty_calls_excuse_no_hidden_work(torch):
    with pytest.raises(Wrong, match="at least 2 ms more"):
        check(torch, itertools.repeat(2.1), itertools.cycle([20, 20, 0.1]))
