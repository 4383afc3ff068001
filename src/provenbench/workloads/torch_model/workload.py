from provenbench.worker.judging.workload import Judged


class TorchModel(Judged):
    """Its axes reach it as a `Task`, with the config's `problem` and `set`."""
