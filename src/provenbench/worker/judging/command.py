"""The worker of `provenbench judge`. It imports PyTorch once, and forks a judge for each order."""

import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from provenbench.model.events import DeviceNamed, emit
from provenbench.model.judging import JudgeJob
from provenbench.model.measurement import Failure, Outcome
from provenbench.worker.failures import failure_of
from provenbench.worker.judging.isolation import home_of
from provenbench.worker.observation import libraries
from provenbench.worker.supervision import children
from provenbench.worker.supervision.supervisor import orders_beside, supervising
from provenbench.worker.timing.sampler import Sampler
from provenbench.worker.timing.sampling import ROUNDS, with_rounds

_NO_TORCH = (
    "PyTorch is not installed here: `pip install 'provenbench[torch]'`, or say "
    "`--environment pytorch-cpu`"
)
_REPORTED = 77
"""The exit status of a judge that has sent its event. A problem may well exit with 0."""


def main(job_file: str) -> None:
    job: JudgeJob = json.loads(Path(job_file).read_text())
    if not importlib.util.find_spec("torch"):
        emit({"event": "refused", "reason": _NO_TORCH})
        return
    # The import starts no thread and no driver, so this process may fork afterwards.
    importlib.import_module("provenbench.worker.judging.session")
    with supervising(Path(job_file).parent):
        for order in orders_beside(job_file):
            assert order["order"] == "judge"
            candidates = [job["candidates"][index] for index in order["candidates"]]
            if not (judge := os.fork()):
                _be_judge(job, candidates)
            status = os.waitstatus_to_exitcode(os.waitpid(judge, 0)[1])
            children.end_all()
            if status != _REPORTED:
                reason = f"the judge stopped early: it {children.ending(status)}"
                count = len(candidates)
                _report([Failure(status="crashed", reason=reason)] * count, [[]] * count)


def _be_judge(job: JudgeJob, candidates: Sequence[str]) -> None:
    status = 1
    try:
        children.die_with_parent()
        _judge(job, candidates)
        status = _REPORTED
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _judge(job: JudgeJob, candidates: Sequence[str]) -> None:
    import torch

    from provenbench.worker.backends.torch import device_at, pci_address
    from provenbench.worker.judging.processes import CandidateProcess
    from provenbench.worker.judging.session import Session

    # Whether there is a GPU may only be asked after forking.
    processes = [
        CandidateProcess(name, job["timeout_s"], home_of(job["task"]["problem"], name))
        for name in candidates
    ]
    on_gpu = job["device"] != "cpu" and torch.cuda.is_available()
    if job["device"] == "gpu" and not on_gpu:
        emit({"event": "refused", "reason": f"PyTorch {torch.__version__} sees no GPU here"})
        return
    backend = device_at(torch.device("cuda", 0) if on_gpu else torch.device("cpu"))
    device, driver = backend.identity()
    named = DeviceNamed(event="device", device=device, driver=driver)
    emit(named | {"pci": pci_address(torch, 0)} if on_gpu and torch.version.cuda else named)
    try:
        session = Session(job["task"], processes, backend, cold=False)
        rounds = ROUNDS if on_gpu else 3 * ROUNDS  # a CPU's speed changes more
        measured = session.measure(partial(Sampler, warm_up=True), job["seconds"], rounds)
        outcomes = [with_rounds(*pair) for pair in measured]
    except Exception as error:
        traceback.print_exception(error)
        failure = failure_of(error)
        if failure["status"] == "crashed":
            failure["reason"] = f"the problem itself failed: {failure['reason']}"
        outcomes = [failure for _ in processes]
    _report(outcomes, [libraries.mapped() + process.loaded for process in processes])


def _report(outcomes: Sequence[Outcome], loaded: Sequence[list[str]]) -> None:
    sys.stdout.write("\n")  # the problem may have left a line of its own unfinished
    emit({"event": "judged", "outcomes": outcomes, "loaded": loaded})
