from provenbench.worker.judging.workload import JudgedWorkload


class TorchModel(JudgedWorkload):
    """A candidate for a problem. The judge gets the axes, and the config's `problem` and `set`."""
