from provenbench.worker.judging.workload import Judged


class TorchModel(Judged):
    """A candidate for a problem. The judge gets the axes, and the config's `problem` and `set`."""
