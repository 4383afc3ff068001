"""Runs a microbenchmark of `probes` as a load, with each call's answer compared exactly."""

from typing import Any, cast

import numpy as np
from numpy.random import Generator

from provenbench.model.measurement import Description
from provenbench.workloads.checkup.load import Load
from provenbench.workloads.probes.microbenchmarks import BY_PROBE

PROBES = {"bandwidth": "global-bandwidth", "launch": "launch-latency"}


class Probed(Load):
    def __init__(self, name: str, device: Any, seconds: float) -> None:
        super().__init__(name, device, seconds)
        self._probe = BY_PROBE[PROBES[name]](PROBES[name], device)
        self.counts = cast(Description, dict(self._probe.counts))
        self._arrays: dict[str, Any] = {}

    def renew(self, rng: Generator) -> None:
        inputs = {name: np.asarray(values) for name, values in self._probe.inputs(rng).items()}
        self._answers = self._probe.reference(**inputs)
        for name, values in (inputs | {n: ~v for n, v in self._answers.items()}).items():
            if name not in self._arrays:
                self._arrays[name] = self.device.allocate(values)
            self.device.write(self._arrays[name], values)

    def launch(self) -> None:
        self._probe.run(**self._arrays)

    def check(self) -> None:
        for name, answer in self._answers.items():
            self.device.read(self._arrays[name], got := np.empty_like(answer))
            self.log.compare_on_host(got, answer)
            self.device.write(self._arrays[name], ~answer)  # the next call must write it again
