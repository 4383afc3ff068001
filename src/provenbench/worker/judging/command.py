"""The worker of `provenbench judge`."""

import importlib.util
import json
import sys
import traceback
from functools import partial
from pathlib import Path

from provenbench.model.events import emit
from provenbench.model.judging import JudgeJob
from provenbench.model.measurement import InRounds
from provenbench.worker.failures import failure_of
from provenbench.worker.judging.isolation import home_of
from provenbench.worker.supervision.supervisor import supervising
from provenbench.worker.timing.sampler import Sampler
from provenbench.worker.timing.sampling import ROUNDS, in_rounds

_NO_TORCH = (
    "PyTorch is not installed here: `pip install 'provenbench[torch]'`, or say "
    "`--environment pytorch-cpu`"
)


def main(job_file: str) -> None:
    job: JudgeJob = json.loads(Path(job_file).read_text())
    if not importlib.util.find_spec("torch"):
        emit({"event": "refused", "reason": _NO_TORCH})
        return
    import torch

    from provenbench.worker.backends.torch import device_at
    from provenbench.worker.judging.processes import CandidateProcess
    from provenbench.worker.judging.session import Session

    # Whether there is a GPU may only be asked after forking.
    processes = [
        CandidateProcess(name, job["timeout_s"], home_of(job["task"]["problem"], name))
        for name in job["candidates"]
    ]
    with supervising(Path(job_file).parent):
        on_gpu = job["device"] != "cpu" and torch.cuda.is_available()
        if job["device"] == "gpu" and not on_gpu:
            emit({"event": "refused", "reason": f"PyTorch {torch.__version__} sees no GPU here"})
            return
        backend = device_at(torch.device("cuda", 0) if on_gpu else torch.device("cpu"))
        device, driver = backend.identity()
        results: list[InRounds]
        try:
            session = Session(job["task"], processes, backend, cold=False)
            rounds = ROUNDS if on_gpu else 3 * ROUNDS  # a CPU's speed changes more
            measured = session.measure(partial(Sampler, warm_up=True), job["seconds"], rounds)
            results = [in_rounds(*pair) for pair in measured]
        except Exception as error:
            traceback.print_exception(error)
            failure = failure_of(error)
            if failure["status"] == "crashed":
                failure["reason"] = f"the problem itself failed: {failure['reason']}"
            results = [{"outcome": failure, "rounds": []} for _ in processes]
        sys.stdout.write("\n")  # the problem may have left a line of its own unfinished
        emit({"event": "judged", "device": device, "driver": driver, "results": results})
